"""How classes differ on the shared columns, in a form that carries across units and class prevalence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.messages import Summary

# Sites differ, so no mean counts as more than this many rows, whatever its site claims.
MOST_ROWS = 60
# In standard deviations of the column. Without it, a column that decides a class would outweigh all others.
LEAST_SPREAD = 0.3
LARGEST_CONTRAST = 5.0
# Columns are correlated, so many cells carry no more evidence than this many independent ones.
INDEPENDENT_CELLS = 100


@dataclass(frozen=True)
class Contrasts:
    # Classes by measures: (class mean - unweighted mean of the class means) / spread within classes.
    values: Floats
    # The rows that each value rests on; 0 where nothing is known.
    rows: Floats

    @classmethod
    def of(cls, values: Floats, rows: Floats) -> Self:
        known = (rows > 0) & ((rows > 0).sum(axis=0) > 1)
        middle = (values * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        centred = np.clip(values - middle, -LARGEST_CONTRAST, LARGEST_CONTRAST)
        return cls((centred * known).astype(np.float32), (rows * known).astype(np.float32))

    @classmethod
    def reported(cls, summary: Summary, n_classes: int, measures: Ints) -> Self:
        """On `measures`, the study's measures that the target can use."""
        _, ours, theirs = np.intersect1d(measures, summary.measures, return_indices=True)
        values, rows = np.zeros((2, n_classes, len(measures)), dtype=np.float32)
        cells, counts = np.ix_(summary.classes, ours), summary.measure_counts[:, theirs].astype(float)
        values[cells] = (summary.measure_means / np.maximum(summary.measure_spreads, LEAST_SPREAD))[:, theirs]
        rows[cells] = counts * MOST_ROWS / (counts + MOST_ROWS)
        return cls.of(values, rows)

    @property
    def known(self) -> Flags:
        return self.rows > 0

    @property
    def counts(self) -> Floats:
        """The rows that were claimed, before `MOST_ROWS` bounded them."""
        return np.asarray(self.rows * MOST_ROWS / np.maximum(MOST_ROWS - self.rows, 0.1))

    def only(self, cells: Flags) -> "Contrasts":
        return Contrasts.of(self.values, self.rows * cells)

    def alongside(self, other: "Contrasts") -> tuple["Contrasts", "Contrasts"]:
        """Both, centred on the cells that both know."""
        if np.array_equal(self.known, other.known):
            return self, other
        return self.only(other.known), other.only(self.known)

    def shrunk(self) -> Floats:
        """The values, pulled towards 0 as far as they may be noise."""
        noise = 1 / np.maximum(self.rows, 1e-6)
        power = (self.values**2).sum(axis=0) / np.maximum(self.known.sum(axis=0) - 1, 1)
        signal = (power + power.mean()) / 2
        return np.asarray(self.values * signal / (signal + noise))


def pool(parts: Sequence[Contrasts], weights: Sequence[float]) -> Contrasts:
    """A weighted mean. A site that lacks classes is centred differently, so each site gets its own offset."""
    values = np.array([part.values for part in parts])
    rows = np.array([part.rows * np.float32(weight) for part, weight in zip(parts, weights, strict=True)])
    total = np.maximum(rows.sum(axis=0), 1e-9)
    pooled = (values * rows).sum(axis=0) / total
    for _ in range(0 if all(np.array_equal(part.known, parts[0].known) for part in parts) else 4):
        offsets = ((pooled - values) * rows).sum(axis=1, keepdims=True)
        offsets /= np.maximum(rows.sum(axis=1, keepdims=True), 1e-9)
        pooled = ((values + offsets) * rows).sum(axis=0) / total
    return Contrasts.of(pooled, rows.sum(axis=0))


def without(whole: Contrasts, part: Contrasts) -> Contrasts:
    """The pool of the others, in a time that does not depend on their number."""
    rows = whole.rows - part.rows
    rows = np.where(rows > 1e-3 * whole.rows, rows, 0)
    offset = (whole.values * part.known).sum(axis=0) / np.maximum(part.known.sum(axis=0), 1)
    rest = whole.values * whole.rows - part.rows * (part.values + offset)
    return Contrasts.of(rest / np.maximum(rows, 1e-9), rows)


def cosine(first: Contrasts, second: Contrasts) -> float | None:
    """None if they have no cell in common."""
    first, second = first.alongside(second)
    lengths = float(np.linalg.norm(first.values) * np.linalg.norm(second.values))
    return float(np.vdot(first.values, second.values)) / lengths if lengths else None


def sameness(first: Contrasts, second: Contrasts) -> float:
    """The log odds that the two measure the same things rather than unrelated ones."""
    first, second = first.alongside(second)
    cells = int(first.known.sum() - first.known.any(axis=0).sum())
    if not cells or (observed := cosine(first, second)) is None:
        return 0.0

    def reliability(part: Contrasts) -> float:
        noise = float((1 / part.rows[part.known]).mean()) * cells
        return max(1 - noise / float((part.values**2).sum()), 0.2)

    # Each is a normal vector of its own scale; the same things give a correlation of one of these sizes.
    expected = np.array([0.4, 0.7, 0.95]) * np.sqrt(reliability(first) * reliability(second))
    log_ratios = np.log(1 - expected**2) / 2 - np.log(1 - expected * observed)
    return float(np.logaddexp.reduce(min(cells, INDEPENDENT_CELLS) * log_ratios) - np.log(3))
