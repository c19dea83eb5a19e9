"""A site's class means on shared columns, as a noisy linear view of the target's coefficients.

With T the covariance of the target's codes, S the codes that the site reports, W their covariance within its
classes and m its class means, m ~ Normal(H β, W mean(1 / rows in a class)) with H = W T_SS⁻¹ T_S,all.
A private site's noise adds to that variance.
This is generalised meta-analysis (Kundu, Tang and Chatterjee 2019), on class means.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, class_averages, dense, is_sparse
from fedcwan.common.components import principal_axes
from fedcwan.common.data.shared_codes import SharedVariables, are_wide, unit_features
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import AnySummary, NoisySummary, PooledResult
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.learning.noise import shown_classes, shows_rows, telling_classes

MODEL = DEFAULTS.posterior


@dataclass(frozen=True)
class Moments:
    """What a site reports, on the shared codes that vary at the target."""

    classes: Ints
    counts: Floats
    # Places among the target's shared codes.
    places: Ints
    # Classes by codes.
    means: Floats
    # Codes by codes, within classes.
    within: Floats | None
    # A private site's noise: its variance in a class's sum of each code, in an entry of `within`, in a count.
    sum_noise: Floats | None = None
    within_noise: float = 0.0
    count_noise: float = 0.0

    @classmethod
    def of_labelled(cls, values: Floats, labels: Ints) -> Self | None:
        """Returns the target's labelled rows as one more site, if they hold two classes."""
        known = labels >= 0
        classes, members, counts = np.unique(labels[known], return_inverse=True, return_counts=True)
        if len(classes) < 2:
            return None
        means = class_averages(values[known], members).astype(float)
        return cls(classes, counts.astype(float), np.arange(values.shape[1]), means, None)

    def on_codes(self, kept: Flags) -> Self:
        within = None if self.within is None else self.within[np.ix_(kept, kept)]
        noise = None if self.sum_noise is None else self.sum_noise[kept]
        return replace(
            self, places=self.places[kept], means=self.means[:, kept], within=within, sum_noise=noise
        )

    def on_classes(self, kept: Flags) -> Self:
        return replace(self, classes=self.classes[kept], counts=self.counts[kept], means=self.means[kept])

    @property
    def between(self) -> Floats:
        """Returns F, with shape (classes, codes), such that FᵀF is the covariance between the classes."""
        shares = self.counts / self.counts.sum()
        return np.asarray(np.sqrt(shares)[:, None] * (self.means - shares @ self.means))

    @property
    def between_noise(self) -> Floats:
        """Returns what the privacy noise adds to each code's variance between the classes."""
        rows = self.counts.sum()
        factor = ((1 - self.counts / rows) / self.counts).sum() / rows
        return np.zeros(len(self.places)) if self.sum_noise is None else self.sum_noise * factor


@dataclass(frozen=True)
class View:
    """Whitened, so that `means` is `design @ β[:, classes]`, an offset for the site, and unit noise."""

    classes: Ints
    counts: Floats
    # Directions by the target's codes, with orthogonal rows.
    design: Floats
    # Directions by classes, centred over the classes.
    means: Floats
    # How far sites' means drift in every direction, beside the mean gain.
    drift: float = MODEL.mean_drift
    # The factor, already in `design`, by which the site's classes stand further apart than usual.
    strength: float = 1.0
    # The part of its error that is privacy noise, and the variance of that in a count.
    noise_share: float = 0.0
    count_noise: float = 0.0

    @cached_property
    def gains(self) -> Floats:
        """Returns the variance of each direction's mean that a unit variance of the coefficients causes."""
        return np.asarray(np.square(self.design).sum(axis=1))

    @property
    def site_gains(self) -> Floats:
        """Returns the same for differences between sites, which move the means in every direction."""
        return np.asarray((self.gains + self.drift * self.gains.mean()) / self.strength**2)

    def with_strength(self, strength: float) -> Self:
        return replace(self, design=self.design * (strength / self.strength), strength=strength)

    def on_classes(self, kept: Flags) -> Self:
        means = self.means[:, kept] - self.means[:, kept].mean(axis=1, keepdims=True)
        return replace(self, classes=self.classes[kept], counts=self.counts[kept], means=means)

    @property
    def contrasts(self) -> int:
        return len(self.classes) - 1

    def predicted(self, coefficients: Floats) -> Floats:
        means = self.design @ coefficients[:, self.classes]
        return np.asarray(means - means.mean(axis=1, keepdims=True))


class SharedCodes:
    """The target's codes on the shared columns, and how they relate to the codes of its model."""

    def __init__(self, target: SiteData, study: Study, model_codes: Floats) -> None:
        shared = SharedVariables.of(target, study)
        variables = shared.rows(slice(None))
        coding = shared.fit(variables[target.distinct_rows])
        codes = coding(variables)
        squares = (codes * codes).mean(axis=0)
        variances = squares - codes.mean(axis=0) ** 2
        order = np.argsort(-variances, kind="stable")[: DEFAULTS.sparse_codes if is_sparse(codes) else None]
        kept = np.sort(order[variances[order] > 1e-5 * squares[order]])
        values = dense(codes[:, kept])
        values = values - values.mean(axis=0)
        self.is_table, self._study = not study.shared_as_features, study
        self._variables, self._kept = variables, kept
        # Of each code: its index into the study's codes, and its shared column.
        self.indices: Ints = coding.indices[kept]
        self.columns: Ints = study.code_columns[self.indices]
        self.is_value: Flags = self.indices < len(study.measure_columns)
        # Rows by codes.
        self.values: Floats = values if self.is_table else values / np.sqrt(variances[kept])
        self.variances: Floats = variances[kept] if self.is_table else np.ones(len(kept))
        # Codes by components, where the codes are too many to be used one by one.
        self.axes: Floats | None = None
        if len(kept) > (DEFAULTS.exact_codes if self.is_table else DEFAULTS.shared_components):
            rows = self.values.astype(np.float32)
            self.axes = principal_axes(rows, np.zeros(len(kept), np.float32), DEFAULTS.shared_components)
        scores = np.asarray(self.values if self.axes is None else self.values @ self.axes, np.float64)
        # Of the codes, or of their components.
        self.covariance: Floats = scores.T @ scores / len(scores)
        self._cross = scores.T @ model_codes / len(scores)
        # A shared code that the model has too keeps its coefficient, whatever the ridge.
        spreads = np.outer(scores.std(axis=0), model_codes.std(axis=0)) + 1e-12
        own = (self._cross / spreads).argmax(axis=1)
        places = np.arange(len(own))
        is_own = self._cross[places, own] > (1 - 1e-6) * spreads[places, own]
        self._cross[places, own] *= 1 + is_own * MODEL.ridge / (np.diag(self.covariance) + 1e-12)

    def reported(self, summary: AnySummary) -> Moments | None:
        """Returns None if the site has no contrast on a code that varies here."""
        _, places, theirs = np.intersect1d(self.indices, summary.codes, return_indices=True)
        if not len(places) or len(summary.classes) < 2:
            return None
        within = summary.covariance[np.ix_(theirs, theirs)].astype(float) if summary.covariance.size else None
        means = summary.code_means[:, theirs].astype(float)
        moments = Moments(
            summary.classes.astype(np.intp), summary.row_counts.astype(float), places, means, within
        )
        return self._with_noise(moments, summary, theirs) if isinstance(summary, NoisySummary) else moments

    def _with_noise(self, moments: Moments, summary: NoisySummary, theirs: Ints) -> Moments | None:
        noise = summary.sum_noise[theirs].astype(float)
        if not noise.any() or not shows_rows(summary):
            return None
        is_wide = are_wide(self._study, summary.codes)
        is_raw = not summary.is_standardised if isinstance(summary, PooledResult) else is_wide
        units = self._feature_spreads[moments.places] if is_raw else 1
        moments = replace(
            moments,
            means=moments.means / units,
            within=moments.within if summary.covariance_noise else None,
            sum_noise=np.square(noise / units),
            within_noise=summary.covariance_noise**2,
            count_noise=summary.count_noise**2,
        )
        moments = moments.on_codes(noise > 0)
        if is_wide:
            # The components that tell classes apart stand far above the noise of one code, so even a faint
            # class can teach. Its sum is divided by no count that may be all noise.
            counts = np.maximum(moments.counts, DEFAULTS.privacy.count_score * summary.count_noise)
            return replace(moments, counts=counts, means=moments.means * (moments.counts / counts)[:, None])
        moments = moments.on_classes(shown_classes(summary))
        return moments.on_classes(telling_classes(moments.counts, noise.max() ** 2))

    @cached_property
    def _feature_spreads(self) -> Floats:
        """Returns each code's standard deviation as a private site has it, for it cannot standardise them."""
        codes = unit_features(self._variables)[:, self._kept]
        return np.asarray(np.sqrt(((codes * codes).mean(axis=0) - codes.mean(axis=0) ** 2).clip(1e-6)))

    def independent_codes(self, places: Ints) -> float:
        """Returns how many uncorrelated codes those are worth (Satterthwaite), judged on a sample."""
        values = self.values[:500, places[:500]]
        values = values / (values.std(axis=0) + 1e-12)
        return float(np.square(values).sum() ** 2 / (np.square(values.T @ values).sum() + 1e-12)) or 1.0

    def spread(self, moments: Moments, n_classes: int) -> Floats:
        """Returns the means, and 1 where there is one, with shape (2, the study's classes, codes)."""
        table, cells = np.zeros((2, n_classes, len(self.indices))), np.ix_(moments.classes, moments.places)
        table[0][cells], table[1][cells] = moments.means, 1
        return table

    def view(self, moments: Moments) -> View:
        places, means, between = moments.places, moments.means, moments.between
        # Beside the sampling error of a code with variance 1.
        sampling = float(np.mean(1 / moments.counts))
        privacy = np.zeros(len(places)) if moments.sum_noise is None else moments.sum_noise
        privacy, between_noise = privacy * np.mean(moments.counts**-2) / sampling, moments.between_noise
        if self.axes is None:
            total, cross = self.covariance[np.ix_(places, places)], self._cross[places]
            variances, within, noise = np.diag(total), moments.within, np.diag(privacy)
        else:
            total, cross, weights = self.covariance, self._cross, 1 / (1 + privacy)
            # A site with part of the codes sees that part of each component. A noisy code counts less.
            axes = self.axes[places] * (weights * len(self.axes) / weights.sum())[:, None]
            means, between, noise = means @ axes, between @ axes, (axes.T * privacy) @ axes
            variances, within = np.full(len(total), self.variances.mean()), None
            between_noise = between_noise @ np.square(axes)
        ridged = total + MODEL.ridge * np.eye(len(total))
        # How far the site's own covariance is believed beside the target's, from which it differs anyway.
        own = 0.0 if within is None else 1 / (1 + moments.within_noise / DEFAULTS.privacy.covariance_noise**2)
        if own < 1:
            chance = len(total) / moments.counts.sum()
            if between_noise.any():
                chance += np.diag(np.linalg.inv(ridged)) @ between_noise / len(between[1:])
            stand_in = _within_from_total(total, ridged, between, chance)
            within = stand_in if within is None else nearest_covariance(own * within + (1 - own) * stand_in)
        assert within is not None
        shrinkage = own * MODEL.shrinkage + (1 - own) * MODEL.stand_in_shrinkage
        shrinkage = shrinkage if self.is_table else MODEL.feature_shrinkage
        floor = variances if self.axes is None else np.full(len(total), np.trace(within) / len(total))
        within = (1 - shrinkage) * within + shrinkage * np.diag(floor)
        contrasts = (means - means.mean(axis=0)).T
        drift = MODEL.mean_drift if self.is_table else MODEL.feature_drift
        return _whitened(moments, contrasts, within, noise, np.linalg.solve(ridged, cross), drift)


def _within_from_total(total: Floats, ridged: Floats, between: Floats, chance: float) -> Floats:
    """Returns the target's covariance less the site's between classes, as far as that is beyond `chance`."""
    ratios, axes = np.linalg.eigh(between @ np.linalg.solve(ridged, between.T))
    explained = np.clip(ratios - chance, 0, 1)
    factor = (axes * np.sqrt(explained / np.maximum(ratios, 1e-12))).T @ between
    return nearest_covariance(total - factor.T @ factor)


def nearest_covariance(matrix: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(matrix)
    return np.asarray(directions * sizes.clip(0) @ directions.T)


def _whitened(
    moments: Moments, contrasts: Floats, within: Floats, noise: Floats, regression: Floats, drift: float
) -> View:
    root = np.linalg.cholesky((within + noise) * np.mean(1 / moments.counts))
    design = np.linalg.solve(root, within @ regression)
    directions = np.linalg.eigh(design @ design.T)[1]
    return View(
        moments.classes,
        moments.counts,
        directions.T @ design,
        directions.T @ np.linalg.solve(root, contrasts),
        drift,
        noise_share=float(np.trace(noise) / np.trace(within + noise)),
        count_noise=moments.count_noise,
    )
