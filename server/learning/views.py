"""A site's class means on shared columns, as a noisy linear view of the target's coefficients.

With T the covariance of the target's codes, S the codes that the site reports, W their covariance within its
classes and m its class means, m ~ Normal(H β, W mean(1 / rows in a class)) with H = W T_SS⁻¹ T_S,all.
This is generalised meta-analysis (Kundu, Tang and Chatterjee 2019), on class means.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, class_averages, dense, is_sparse
from fedcwan.common.components import principal_axes
from fedcwan.common.data.shared_codes import SharedVariables
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import Summary
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study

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

    def on_codes(self, kept: Flags) -> Self:
        within = None if self.within is None else self.within[np.ix_(kept, kept)]
        return replace(self, places=self.places[kept], means=self.means[:, kept], within=within)

    def on_classes(self, kept: Flags) -> Self:
        return replace(self, classes=self.classes[kept], counts=self.counts[kept], means=self.means[kept])

    @property
    def between(self) -> Floats:
        """Returns F, with shape (classes, codes), such that FᵀF is the covariance between the classes."""
        shares = self.counts / self.counts.sum()
        return np.asarray(np.sqrt(shares)[:, None] * (self.means - shares @ self.means))


@dataclass(frozen=True)
class View:
    """Whitened, so that `means` is `design @ β[:, classes]`, an offset for the site, and unit noise."""

    classes: Ints
    counts: Floats
    # Directions by the target's codes, with orthogonal rows.
    design: Floats
    # Directions by classes, centred over the classes.
    means: Floats
    # The factor, already in `design`, by which the site's classes stand further apart than usual.
    strength: float = 1.0

    @cached_property
    def gains(self) -> Floats:
        """Returns the variance of each direction's mean that a unit variance of the coefficients causes."""
        return np.asarray(np.square(self.design).sum(axis=1))

    @property
    def site_gains(self) -> Floats:
        """Returns the same for differences between sites, which move the means in every direction."""
        return np.asarray((self.gains + MODEL.mean_drift * self.gains.mean()) / self.strength**2)

    def with_strength(self, strength: float) -> Self:
        return replace(self, design=self.design * (strength / self.strength), strength=strength)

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
        coding = shared.fit(variables)
        codes = coding(variables)
        squares = (codes * codes).mean(axis=0)
        variances = squares - codes.mean(axis=0) ** 2
        order = np.argsort(-variances, kind="stable")[: DEFAULTS.sparse_codes if is_sparse(codes) else None]
        kept = np.sort(order[variances[order] > 1e-5 * squares[order]])
        values = dense(codes[:, kept])
        values = values - values.mean(axis=0)
        self.is_table = not study.shared_as_features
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

    def reported(self, summary: Summary) -> Moments | None:
        """Returns None if the site has no contrast on a code that varies here."""
        _, places, theirs = np.intersect1d(self.indices, summary.codes, return_indices=True)
        if not len(places) or len(summary.classes) < 2:
            return None
        within = summary.covariance[np.ix_(theirs, theirs)].astype(float) if summary.covariance.size else None
        means = summary.code_means[:, theirs].astype(float)
        return Moments(
            summary.classes.astype(np.intp), summary.row_counts.astype(float), places, means, within
        )

    def labelled(self, labels: Ints) -> Moments | None:
        """Returns the target's labelled rows as one more site, if they hold two classes."""
        known = labels >= 0
        classes, members, counts = np.unique(labels[known], return_inverse=True, return_counts=True)
        if len(classes) < 2:
            return None
        means = class_averages(self.values[known], members).astype(float)
        return Moments(classes, counts.astype(float), np.arange(len(self.indices)), means, None)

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
        if self.axes is None:
            total, cross = self.covariance[np.ix_(places, places)], self._cross[places]
            variances, within = np.diag(total), moments.within
        else:
            total, cross, axes = self.covariance, self._cross, self.axes[places]
            # A site that has part of the codes sees that part of each component.
            part = len(places) / len(self.axes)
            means, between = means @ axes / part, between @ axes / part
            variances, within = np.full(len(total), self.variances.mean()), None
        ridged = total + MODEL.ridge * np.eye(len(total))
        shrinkage = MODEL.stand_in_shrinkage if within is None else MODEL.shrinkage
        shrinkage = shrinkage if self.is_table else MODEL.feature_shrinkage
        if within is None:
            within = _within_from_total(total, ridged, between, moments.counts.sum())
        floor = variances if self.axes is None else np.full(len(total), np.trace(within) / len(total))
        within = (1 - shrinkage) * within + shrinkage * np.diag(floor)
        contrasts = (means - means.mean(axis=0)).T
        return _whitened(moments, contrasts, within, np.linalg.solve(ridged, cross))


def _within_from_total(total: Floats, ridged: Floats, between: Floats, rows: float) -> Floats:
    """Returns the target's covariance less the site's between classes, as far as that is no noise."""
    ratios, axes = np.linalg.eigh(between @ np.linalg.solve(ridged, between.T))
    explained = np.clip(ratios - len(total) / rows, 0, 1)
    factor = (axes * np.sqrt(explained / np.maximum(ratios, 1e-12))).T @ between
    sizes, directions = np.linalg.eigh(total - factor.T @ factor)
    return np.asarray(directions * sizes.clip(0) @ directions.T)


def _whitened(moments: Moments, contrasts: Floats, within: Floats, regression: Floats) -> View:
    noise = float(np.mean(1 / moments.counts))
    root = np.linalg.cholesky(within)
    design = root.T @ regression / np.sqrt(noise)
    directions = np.linalg.eigh(design @ design.T)[1]
    means = directions.T @ np.linalg.solve(root, contrasts) / np.sqrt(noise)
    return View(moments.classes, moments.counts, directions.T @ design, means)
