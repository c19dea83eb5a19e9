"""A source's class means of the bridge's units, and how an exact source measures them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedcwan.client.isolation import ATTEMPTS, RIDGE, ROWS_PER_CODE, are_isolated, hat_precision
from fedcwan.client.small_groups import SmallGroups
from fedcwan.common.arrays import (
    Flags,
    Floats,
    Ints,
    class_averages,
    class_sums,
    discriminant,
    ranks_in_class,
    sample_by_class,
    softmax,
)
from fedcwan.common.bridge import Bridge
from fedcwan.common.data.ranks import Ranks
from fedcwan.common.data.shared_codes import SharedCoding, SharedVariables
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import ClassMeans


class UnitMeans(NamedTuple):
    """The fields of `ClassMeans` that come from the bridge."""

    units: Ints
    unit_means: Floats
    unit_noise: Floats
    unit_covariance: Floats

    @classmethod
    def of(cls, reply: ClassMeans) -> "UnitMeans":
        return cls(*(getattr(reply, name) for name in cls._fields))

    @classmethod
    def blank(cls, units: Ints, n_classes: int) -> "UnitMeans":
        shapes = (n_classes, len(units)), len(units), (0, 0)
        return cls(units.astype(np.int32), *(np.zeros(shape, np.float32) for shape in shapes))


@dataclass(frozen=True)
class ExactUnits:
    shared: SharedVariables
    labels: Ints
    groups: SmallGroups
    coding: SharedCoding
    # The measures that the summary reports on.
    measures: Ints
    min_rows: int

    @cached_property
    def _sample(self) -> tuple[Floats, Floats, Ints]:
        """The inputs, linear probabilities and labels of a bounded number of rows, with no rare trait."""
        most = DEFAULTS.bridge.exact_rows // (self.labels.max() + 1)
        rows = sample_by_class(self.labels, max(most, 4 * self.min_rows), np.random.default_rng(0))
        places = np.searchsorted(self.shared.measures, self.measures)
        variables, labels = self.groups.rows(rows), self.labels[rows]
        values, codes = variables[:, places], self.coding(variables)
        codes -= codes.mean(axis=0)
        means = class_averages(codes, labels)
        residuals = codes - means[labels]
        logits = discriminant(codes, means, residuals.T @ residuals / len(codes), np.bincount(labels))
        return Ranks.fit(values, self.shared.is_number[places])(values), softmax(logits), labels

    def __call__(self, bridge: Bridge, rng: np.random.Generator) -> UnitMeans:
        """Measures as many of the first units as the rows can hide. Other units, and small classes, get 0."""
        n_classes, units = int(self.labels.max()) + 1, bridge.units_within(self.measures)
        reply = UnitMeans.blank(units, n_classes)._replace(
            unit_covariance=np.zeros((len(units),) * 2, np.float32)
        )
        if not len(units):
            return reply
        inputs, fits, labels = self._sample
        # Rows left out by a secret lot hide those that are left out for standing alone.
        rows = np.flatnonzero(ranks_in_class(labels, rng) >= self.min_rows)
        measures, own = bridge.take(units[: len(rows) // ROWS_PER_CODE]).compact()
        values = own(inputs[:, np.searchsorted(self.measures, measures)]).astype(np.float64)
        # A row that stands out too little to be left out is lost in this. Rounding would cost far more.
        values += rng.normal(0, np.sqrt(RIDGE / max(len(rows), 1)), values.shape)
        for _ in range(ATTEMPTS):
            counts = np.bincount(labels[rows], minlength=n_classes)
            rows, shown = rows[counts[labels[rows]] >= self.min_rows], np.sum(counts >= self.min_rows)
            if shown < 2 or not (width := min(own.width, len(rows) // ROWS_PER_CODE)):
                break
            kept = _without_fits(values[rows, :width], own.is_linear[:width], fits[rows])
            means = class_sums(kept, labels[rows], n_classes) / np.maximum(counts, 1)[:, None]
            residuals = kept - means[labels[rows]]
            scatter = residuals.T @ residuals
            precision, total = hat_precision(scatter)
            is_isolated = are_isolated(residuals, precision, total / len(rows), self.min_rows)
            if not is_isolated.any():
                reply.unit_means[:, :width] = means
                reply.unit_covariance[:width, :width] = (scatter / (len(rows) - shown)).clip(-1, 1)
                break
            rows = rows[~is_isolated]
        return reply


def _without_fits(units: Floats, is_linear: Flags, fits: Floats) -> Floats:
    """Returns the units less what a linear model's probabilities explain beyond the linear ones.

    Least squares on the units would take that model's logistic curve for an effect that it had missed.
    """
    linear = np.pad(units[:, is_linear], ((0, 0), (0, 1)), constant_values=1)
    fits = fits / (fits.std(axis=0) + 1e-9)
    fits -= linear @ np.linalg.lstsq(linear, fits)[0]
    return np.asarray(
        units - fits @ np.linalg.solve(fits.T @ fits + RIDGE * np.eye(fits.shape[1]), fits.T @ units)
    )
