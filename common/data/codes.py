"""A table's codes: centred, bounded numbers that mean the same at every site, whatever its units.

A number gives a *value* code, the mean of its clipped z-score and its standardised rank, and a *bend* code,
the part of |value| that a line leaves over. A category, and a column's being empty, give a centred indicator.
"""

from typing import NamedTuple, Self

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.defaults import DEFAULTS

# The resolution of a number's distribution.
KNOTS = 64
# A number with no more values than this has no bend.
FEW_VALUES = 4


class Coding(NamedTuple):
    """Maps variables, which are numbers and 0/1 indicators with NaN for a gap, to their codes."""

    # By variable. Numbers have origin 0 and scale 1, for they are interpolated first.
    origins: Floats
    scales: Floats
    # The variables that are numbers, and for each a rising line through (knot, height).
    numbers: Ints
    knots: Floats
    heights: Floats
    # The variables that have a bend, and the intercept, slope and scale of each: shape (3, bends).
    bent: Ints
    bends: Floats

    @classmethod
    def fit(cls, variables: Floats, is_number: Flags, gaps: int) -> Self:
        """Returns the coding that these rows imply. The last `gaps` variables mark empty cells."""
        numbers = np.flatnonzero(is_number)
        ordered = np.sort(variables[:, numbers].astype(np.float64), axis=0)
        knots = quantile_means(ordered)
        ranks = sum(np.sign(knots - knots[:, [at]]) for at in range(KNOTS))
        limit = DEFAULTS.codes.score_limit
        heights = _standard(_standard(_standard(knots).clip(-limit, limit)) + _standard(np.asarray(ranks)))
        has_bend = (ordered[1:] > ordered[:-1]).sum(axis=0) >= FEW_VALUES
        indicators = variables[:, ~is_number]
        shares = np.nansum(indicators, axis=0) / np.maximum((~np.isnan(indicators)).sum(axis=0), 1)
        origins, scales = np.zeros(len(is_number)), np.ones(len(is_number))
        origins[~is_number] = shares
        # Halfway to unit variance: rare categories tend to have larger effects, but are known less well.
        scales[~is_number] = np.maximum(shares * (1 - shares), DEFAULTS.codes.least_variance) ** -0.25
        scales[len(scales) - gaps :] = DEFAULTS.codes.gap_scale
        return cls(origins, scales, numbers, knots, heights, numbers[has_bend], _bends(heights[has_bend]))

    def __call__(self, variables: Floats) -> Floats:
        """Returns each variable's value code and then the bends, with shape (rows, codes). A gap is 0."""
        values = np.array(variables, dtype=np.float64, order="F")
        for place, knots, heights in zip(self.numbers, self.knots, self.heights, strict=True):
            values[:, place] = np.interp(values[:, place], knots, heights)
        values = (values - self.origins) * self.scales
        bent, (intercepts, slopes, scales) = values[:, self.bent], self.bends
        codes = np.hstack([values, scales * (np.abs(bent) - intercepts - slopes * bent)])
        codes[np.isnan(codes)] = 0
        return codes


class TableCoding(NamedTuple):
    """The codes of all of a table's columns."""

    # Each column's number of categories, 0 for numbers.
    category_counts: Ints
    # The columns that had gaps.
    gapped: Ints
    coding: Coding

    @classmethod
    def fit(cls, values: Floats, category_counts: Ints) -> Self:
        gapped = np.flatnonzero(np.isnan(values).any(axis=0))
        variables = _variables(values, category_counts, gapped)
        is_number = np.arange(variables.shape[1]) < np.count_nonzero(category_counts == 0)
        return cls(category_counts, gapped, Coding.fit(variables, is_number, len(gapped)))

    def __call__(self, values: Floats) -> Floats:
        return self.coding(_variables(values, self.category_counts, self.gapped))

    @property
    def code_columns(self) -> Ints:
        """The column behind each code."""
        counts = self.category_counts
        columns = [np.flatnonzero(counts == 0), np.arange(len(counts)).repeat(counts), self.gapped]
        variables = np.concatenate(columns)
        return np.concatenate([variables, variables[self.coding.bent]])


def indicators(values: Floats, category_counts: Ints) -> Floats:
    """Returns the numbers, then a 0/1 column for each category. Gaps stay NaN."""
    values = values.astype(np.float64, copy=False)
    blocks = [values[:, category_counts == 0]]
    for column in np.flatnonzero(category_counts):
        codes = values[:, [column]]
        blocks.append(np.where(np.isnan(codes), np.nan, codes == np.arange(category_counts[column])))
    return np.hstack(blocks)


def _variables(values: Floats, category_counts: Ints, gapped: Ints) -> Floats:
    return np.hstack([indicators(values, category_counts), np.isnan(values[:, gapped])])


def quantile_means(ordered: Floats) -> Floats:
    """Returns the means of equal slices of each sorted column, with shape (columns, KNOTS).

    Quantiles themselves would put single rows' values into a saved model.
    """
    present = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0), 1)
    slices = np.clip(present // DEFAULTS.min_rows, np.minimum(present, 2), KNOTS)
    places = np.arange(KNOTS)[:, None] * slices // KNOTS
    starts, ends = places * present // slices, (places + 1) * present // slices
    ordered, columns = np.nan_to_num(ordered), np.arange(ordered.shape[1])
    # Dividing first keeps the sums of very large units within range.
    sums = np.pad(np.cumsum(ordered / present, axis=0), ((1, 0), (0, 0)))
    means = (sums[ends, columns] - sums[starts, columns]) * (present / (ends - starts))
    # Rounding must not split a tie.
    return np.asarray(means.clip(ordered[starts, columns], ordered[ends - 1, columns]).T)


def _standard(lines: Floats) -> Floats:
    """Returns each row with mean 0 and variance 1, or as zeros if it is constant."""
    lines = lines / np.maximum(np.abs(lines).max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    lines = lines - lines.mean(axis=1, keepdims=True)
    spreads = lines.std(axis=1, keepdims=True)
    return np.asarray(lines / np.where(spreads > 1e-14, spreads, np.inf))


def _bends(heights: Floats) -> Floats:
    sizes = np.abs(heights)
    intercepts, slopes = sizes.mean(axis=1), (sizes * heights).mean(axis=1)
    spreads = (sizes - slopes[:, None] * heights).std(axis=1)
    # The floor keeps a bend that is nearly a line from being blown up.
    scales = DEFAULTS.codes.bend_scale / np.sqrt(spreads**2 + DEFAULTS.codes.least_variance)
    return np.array([intercepts, slopes, scales])
