"""The target's rows on the shared columns, and what a partner's contrasts make of them."""

from functools import cached_property

import numpy as np

from fedcwan.common.arrays import Floats, Ints, dense, is_sparse, softmax
from fedcwan.common.components import principal_axes
from fedcwan.common.matching import shared_measures
from fedcwan.common.measures import scale_measures
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.evidence.contrasts import LEAST_SPREAD, MOST_ROWS, Contrasts

MOST_MEASURES = 4096
COMPONENTS = 96
# How far the covariance within classes is pulled towards a diagonal.
SHRINKAGE = 0.85


class SharedRows:
    def __init__(self, target: SiteData, study: Study) -> None:
        measures, values = shared_measures(target, study)
        scaled = scale_measures(values, study.shared_as_features)
        squares = (scaled * scaled).mean(axis=0)
        variances = squares - scaled.mean(axis=0) ** 2
        order = np.argsort(-variances, kind="stable")[: MOST_MEASURES if is_sparse(scaled) else None]
        kept = np.sort(order[variances[order] > 1e-5 * squares[order]])
        rows = dense(scaled[:, kept])
        # The study's measures that vary here, and the shared column of each.
        self.measures: Ints = measures[kept]
        self.columns: Ints = np.asarray(study.measure_columns, dtype=np.intp)[self.measures]
        # Whether the columns are few and distinct enough to be judged one by one.
        self.has_own_meanings = len(kept) <= 2 * COMPONENTS and not study.shared_as_features
        # Rows by measures, standardised.
        self.values: Floats = ((rows - rows.mean(axis=0)) / np.sqrt(variances[kept])).astype(np.float32)

    def contrasts(self, memberships: Floats, labels_per_class: Floats) -> Contrasts:
        """The target's own, from soft labels that rest on so many labels."""
        sizes = memberships.sum(axis=0)[:, None]
        means = memberships.T @ self.values / np.maximum(sizes, 1e-6)
        spreads = np.sqrt(np.maximum(1 - (sizes * means**2).sum(axis=0) / sizes.sum(), LEAST_SPREAD**2))
        rows = np.minimum(labels_per_class, MOST_ROWS)[:, None] * np.ones_like(spreads)
        return Contrasts.of(means / spreads, rows)

    def means(self, contrasts: Contrasts) -> Floats:
        """The class means here that the contrasts imply, were the classes equally common."""
        values = contrasts.shrunk()
        return np.asarray(values / np.sqrt(1 + (values**2).mean(axis=0)))

    def log_likelihoods(self, contrasts: Contrasts) -> Floats:
        """Of each row under each class, up to a constant: a linear discriminant with the partners' means."""
        # Two categories say the same thing twice, and must count as one 0/1 column does.
        means = self.means(contrasts) / np.where(np.bincount(self.columns) == 2, 2, 1)[self.columns]
        within = 1 - float((means**2).mean())
        rows, means = self._components, means if self._axes is None else means @ self._axes
        memberships = softmax(rows @ means.T - (means**2).sum(axis=1) / 2)
        sizes = memberships.sum(axis=0)[:, None]
        sums = memberships.T @ rows
        covariance = (rows.T @ rows - sums.T @ (sums / np.maximum(sizes, 1e-6))) / len(rows)
        floor = max(within, float(np.trace(covariance)) / len(covariance))
        covariance = (1 - SHRINKAGE) * covariance + SHRINKAGE * floor * np.eye(len(covariance))
        directions = np.linalg.solve(covariance, means.T).astype(np.float32)
        return np.asarray(rows @ directions - (means * directions.T).sum(axis=1) / 2)

    def energy(self, means: Floats) -> Floats:
        """How much the rows vary along the means: the last two axes are classes and measures."""
        if self._axes is None:
            return np.asarray(((means @ self._correlations) * means).sum(axis=(-2, -1)))
        return np.asarray(((means @ self._axes) ** 2 @ self._components.var(axis=0)).sum(axis=-1))

    def implied_energy(self, means: Floats) -> float:
        """The part of `energy` that would come from the classes, were the means right."""
        gram = means @ means.T
        return float((gram**2).sum() - ((means**2).sum(axis=0) ** 2).sum()) / len(means)

    def correlation_with_rest(self, means: Floats, rest: Floats) -> tuple[Floats, Floats, Floats]:
        """How each measure goes with the other columns' guess of it: seen, implied, and the variance."""
        implied = means.T @ rest / len(means) * (self.columns[:, None] != self.columns)
        seen, squares = (implied * self._correlations).sum(axis=1), (implied**2).sum(axis=1)
        # Columns are also correlated within classes, about as much as those that no class links.
        scatter = float(np.mean(self._correlations**2)) + 1 / len(self.values)
        return seen, squares, squares * scatter

    def noise_in_agreement(self, reference: Contrasts, counts: Floats) -> float:
        """The variance of the product of `reference` with contrasts that come from random labels."""
        weighted = reference.values / np.sqrt(np.maximum(counts, 1))
        return float(((self.values[:: max(1, len(self.values) // 300)] @ weighted.T) ** 2).mean(axis=0).sum())

    @cached_property
    def _correlations(self) -> Floats:
        """Between measures of different columns."""
        correlations = self.values.T @ self.values / len(self.values)
        return np.asarray(correlations * (self.columns[:, None] != self.columns))

    @cached_property
    def _axes(self) -> Floats | None:
        if len(self.measures) <= 2 * COMPONENTS:
            return None
        return principal_axes(self.values, np.zeros(len(self.measures), np.float32), COMPONENTS)

    @cached_property
    def _components(self) -> Floats:
        return self.values if self._axes is None else self.values @ self._axes
