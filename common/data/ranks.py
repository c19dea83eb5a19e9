"""The bridge's inputs: a number's rank at its own site, or a category's indicator. Both lie in [0, 1]."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.data.codes import quantile_means

# A rising list of edges, and the height of each step, with that of a gap last.
Steps = tuple[Floats, Floats]
INDICATOR: Steps = np.array([0.5]), np.array([0.0, 1.0, 0.0])
MIDDLE = 0.5


class Ranks(NamedTuple):
    """Each input is a step function of one column."""

    columns: Ints
    # Inputs by edges, padded with infinity.
    edges: Floats
    # Inputs by steps. The last is the height of a gap.
    heights: Floats

    @classmethod
    def of(cls, columns: Ints, steps: Sequence[Steps]) -> Self:
        most = max((len(edges) for edges, _ in steps), default=0)
        all_edges, all_heights = np.full((len(steps), most), np.inf), np.zeros((len(steps), most + 2))
        for at, (edges, heights) in enumerate(steps):
            all_edges[at, : len(edges)], all_heights[at] = edges, heights[-1]
            all_heights[at, : len(heights)] = heights
        return cls(columns, all_edges, all_heights)

    @classmethod
    def fit(cls, values: Floats, is_number: Flags) -> Self:
        """Returns the mid-ranks of these rows, for all their columns."""
        steps = [INDICATOR] * len(is_number)
        numbers = np.flatnonzero(is_number)
        ordered = np.sort(values[:, numbers].astype(np.float64), axis=0)
        for place, line in zip(numbers, quantile_means(ordered), strict=True):
            knots, counts = np.unique(line, return_counts=True)
            steps[place] = midpoints(knots), np.append(mid_ranks(counts), MIDDLE)
        return cls.of(np.arange(len(steps)), steps)

    def take(self, inputs: Ints) -> "Ranks":
        return Ranks(self.columns[inputs], self.edges[inputs], self.heights[inputs])

    def __call__(self, values: Floats) -> Floats:
        """Returns the inputs, with shape (rows, inputs)."""
        inputs = np.empty((len(values), len(self.columns)), np.float32, order="F")
        for at, (column, edges, heights) in enumerate(zip(*self, strict=True)):
            own = values[:, column]
            inputs[:, at] = heights[np.where(np.isnan(own), -1, edges.searchsorted(own, side="right"))]
        return inputs


def mid_ranks(counts: Floats | Ints) -> Floats:
    return np.asarray((counts.cumsum() - counts / 2) / max(counts.sum(), 1))


def midpoints(values: Floats) -> Floats:
    return np.asarray(values[1:] / 2 + values[:-1] / 2)
