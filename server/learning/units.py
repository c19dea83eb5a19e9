"""A site's class means of the bridge's units, as a view of the effects that linear codes miss.

With K the covariance of the units and m their class means, both less what the linear units explain,
m ~ Normal(K γ, K mean(1 / rows in a class)). So γ holds the least-squares coefficients of each class's
indicator over its share. Where a site sends no K, the target's stands in, and the errors grow.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedcwan.common.arrays import Floats, Ints, Matrix, dense, discriminant, softmax
from fedcwan.common.bridge import Bridge
from fedcwan.common.data.ranks import Ranks, midpoints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.matching.columns import match_columns, shared_measures
from fedcwan.common.messages import UnitStatistics
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.learning.views import Moments, View

BRIDGE = DEFAULTS.bridge
# Covers what single precision takes from a covariance.
JITTER = 2e-6


class Inputs(NamedTuple):
    """The bridge's inputs at the target: the study's measures that it has, from its own columns."""

    measures: Ints
    ranks: Ranks

    @classmethod
    def of(cls, site: SiteData, study: Study) -> "Inputs":
        measures, values = shared_measures(site, study)
        ranks = Ranks.fit(dense(values)[site.distinct_rows], study.are_numbers(measures))
        columns, steps = list[int](), list[tuple[Floats, Floats]]()
        for match in match_columns(site, study.shared_columns):
            if match.levels is None or match.measures is None:
                own = [(ranks.edges[len(steps)], ranks.heights[len(steps)])]
            else:
                table = np.pad(match.measures, ((0, 1), (0, 0)), constant_values=np.nan)
                places = np.arange(table.shape[1])
                heights = ranks.take(len(steps) + places)._replace(columns=places)(table)
                own = [(midpoints(match.levels), line) for line in heights.T]
            columns, steps = columns + [match.own] * len(own), steps + own
        return cls(measures, Ranks.of(np.array(columns), steps))


@dataclass(frozen=True)
class UnitView:
    view: View
    # The regression of its other units on its linear ones, and where it has both: (linear, all units).
    regression: Floats
    # The variance of the coefficients under which it is most probable, and its log odds against noise.
    scale: float
    odds: float


class TargetUnits:
    """The units of one bridge on the target's rows."""

    def __init__(self, bridge: Bridge, inputs: Inputs, values: Matrix) -> None:
        # The units that the target can compute. All other attributes are of these.
        self.units = bridge.units_within(inputs.measures)
        self.bridge = bridge.take(self.units)
        measures, self.compact = self.bridge.compact()
        self.ranks = inputs.ranks.take(np.searchsorted(inputs.measures, measures))
        self.is_linear = self.bridge.is_linear
        units = self.compact(self.ranks(dense(values))).astype(np.float64)
        self.centre: Floats = units.mean(axis=0)
        self.values: Floats = units - self.centre
        self._covariance = self.values.T @ self.values / len(units)
        # Scales the coefficients so that their variance is that of a logit.
        self.size = float(np.sqrt(np.diag(self._covariance)[~self.is_linear].sum() / 4)) + 1e-9

    def reported(self, reply: UnitStatistics, moments: Moments, usable: Ints) -> Moments | None:
        """Returns the site's units on the `usable` measures, for the classes of its `moments`."""
        own = self.bridge.units_within(usable)
        _, places, theirs = np.intersect1d(self.units[own], reply.units, return_indices=True)
        rows = np.searchsorted(reply.classes, moments.classes)
        means = reply.unit_means[np.ix_(rows, theirs)].astype(float)
        within = reply.unit_covariance[np.ix_(theirs, theirs)] if reply.unit_covariance.size else None
        noise = np.square(reply.unit_noise[theirs], dtype=float)
        found = Moments(moments.classes, moments.counts, own[places], means, within, noise)
        found = found.on_classes(np.asarray(means.any(axis=1))).on_codes(np.asarray(means.any(axis=0)))
        return found if len(found.classes) > 1 and not self.is_linear[found.places].all() else None

    def view(self, moments: Moments) -> UnitView:
        places, between, counts = moments.places, moments.between, moments.counts
        is_linear, width = self.is_linear[places], len(self.units)
        total = self._covariance[np.ix_(places, places)]
        if moments.within is not None:
            total = moments.within + between.T @ between
        linear = total[np.ix_(is_linear, is_linear)]
        inverse = np.linalg.inv(linear + np.diag(BRIDGE.ridge * np.diag(linear) + 1e-6))
        slopes = inverse @ total[np.ix_(is_linear, ~is_linear)]
        # From all of its units to what the linear ones leave of the others.
        residual = np.eye(len(places))[:, ~is_linear]
        residual[is_linear] = -slopes
        covariance = residual.T @ total @ residual
        covariance += JITTER * np.eye(len(covariance))
        explained = np.vdot(between[:, is_linear] @ inverse, between[:, is_linear]) / (len(counts) - 1)
        chance = np.diag(inverse) @ moments.between_noise[is_linear] / (len(counts) - 1)
        explained = float(np.clip(explained - chance - is_linear.sum() / counts.sum(), 0, 0.9))
        whitening = np.linalg.inv(np.linalg.cholesky(self._noise(moments, covariance, residual, explained)))
        if moments.within is None:
            # An exact site has taken its own logistic curve out. Here that can only be guessed.
            curves = (self.values.T @ self._curves(moments.on_codes(is_linear), linear))[places]
            directions = np.linalg.qr(whitening @ residual.T @ curves)[0]
            whitening -= directions @ (directions.T @ whitening)
        design = whitening @ covariance / self.size
        gains, directions = np.linalg.eigh(design @ design.T)
        directions = directions[:, gains >= 1e-6 * gains[-1]]
        means = directions.T @ whitening @ ((moments.means - moments.means.mean(axis=0)) @ residual).T
        whole, regression = np.zeros((len(means), width)), np.zeros((self.is_linear.sum(), width))
        whole[:, places[~is_linear]] = directions.T @ design
        rows = np.searchsorted(np.flatnonzero(self.is_linear), places[is_linear])
        regression[np.ix_(rows, places[~is_linear])] = slopes
        least = 1 if moments.within is None else BRIDGE.least_dispersion
        spread = np.sqrt(max(_dispersion(np.square(whole).sum(axis=1), means), least))
        whole, means = whole / spread, means / spread
        view = View(moments.classes, counts, whole, means, drift=0.0)
        return UnitView(view, regression, *marginal_likelihood(view.gains, means, view.contrasts))

    def _noise(self, moments: Moments, covariance: Floats, residual: Floats, explained: float) -> Floats:
        """Returns the covariance of the errors in a class's residual means."""
        counts, size = moments.counts, np.trace(covariance) + 1e-9
        sampling, floor = np.mean(1 / counts) * (1 - explained), BRIDGE.floor
        privacy = 0 * covariance if moments.sum_noise is None else (residual.T * moments.sum_noise) @ residual
        if moments.within is None:
            # All rows' means show how far the site's columns hang together otherwise than the target's.
            rows, floor = counts.sum(), BRIDGE.stand_in_floor
            apart = np.square((counts @ moments.means / rows - self.centre[moments.places]) @ residual).sum()
            apart = max((apart - len(counts) * np.trace(privacy) / rows**2) / size - 1 / rows, 0)
            # A wrong covariance takes the wrong part of the linear effects out.
            error = (BRIDGE.stand_in_error + explained) / len(self.values) + BRIDGE.shift * explained * apart
            sampling += error * np.mean(rows / counts)
        noise = sampling * (covariance + floor * size / len(covariance) * np.eye(len(covariance)))
        return np.asarray(noise + privacy * np.mean(counts**-2))

    def _curves(self, moments: Moments, total: Floats) -> Floats:
        """Returns what a line leaves of the site's linear discriminant's probabilities, on our rows."""
        rows, between = self.values[:, moments.places], moments.between
        logits = discriminant(rows, moments.means, total - between.T @ between, moments.counts)
        curves = softmax(logits)[:, 1:]
        return np.asarray(curves - rows @ np.linalg.lstsq(rows, curves, rcond=1e-4)[0])


def _dispersion(gains: Floats, means: Floats) -> float:
    """Returns how many times more noise than expected the whitened `means` hold. The `gains` are rising.

    It is less where a site's own model explains more than its linear units, which the faintest directions
    show. It is far more where not even the largest effect could give such figures, and then leaves
    them no weight.
    """
    squares = np.square(means).sum(axis=1) / (means.shape[1] - 1)
    faint, prior = squares[: len(squares) // 2], BRIDGE.noise_degrees / (means.shape[1] - 1)
    misfit = np.mean(squares / (1 + BRIDGE.scale_limits[1] * gains))
    return float(max(min((faint.sum() + prior) / (len(faint) + prior), 1), misfit**2))


def marginal_likelihood(gains: Floats, means: Floats, contrasts: int) -> tuple[float, float]:
    """Returns the likeliest prior variance of the coefficients, and the log odds of any against none."""
    scales = np.geomspace(*BRIDGE.scale_limits, 20)
    signal = np.outer(scales, gains)
    terms = np.square(means).sum(axis=1) * signal / (1 + signal) - contrasts * np.log1p(signal)
    odds = terms.sum(axis=1) / 2
    return float(scales[odds.argmax()]), float(np.logaddexp.reduce(odds) - np.log(len(odds)))
