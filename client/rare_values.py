"""Finds the values of a number that only a few rows of a class have, where the mean would show them.

It would if the other rows' values can be guessed: they are codes, or nearly all the same. Which number stands
for what plays no part, so 1 = yes, 2 = no, 9 = unknown is guarded as 1, 0 and a stray -1 are.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fedcwan.common.arrays import Flags, Floats, Ints, class_sums, dense, is_sparse, row_blocks
from fedcwan.common.data.codes import FEW_VALUES
from fedcwan.common.data.shared_codes import SharedVariables


class RareValues(NamedTuple):
    """The first four have shape (classes, variables)."""

    # The rows with a value.
    present: Floats
    is_guarded: Flags
    # Guarded cells in which nothing can be reported without showing the rare values.
    is_unsafe: Flags
    # Of a guarded cell with one common value, that value; else NaN.
    usual: Floats
    # Rows by variables: for each rare value, 1 + the place in `replacements` of the nearest common one.
    places: csr_array | None = None
    replacements: Floats = np.empty(0)

    def merged(self, variables: Floats, rows: Ints | slice) -> Floats:
        """Returns those rows' dense `variables`, with a common value in place of each rare one."""
        assert self.places is not None
        cells, variables = self.places[rows].tocoo(), variables.copy()
        variables[cells.row, cells.col] = self.replacements[cells.data - 1]
        return variables


def find_rare_values(shared: SharedVariables, labels: Ints, min_rows: int) -> RareValues:
    if is_sparse(shared.values):
        return _among_counts(shared, labels, min_rows)
    shape = labels.max() + 1, len(shared.is_number)
    present, usual = np.zeros(shape), np.full(shape, np.nan)
    is_guarded, is_unsafe = np.zeros((2, *shape), dtype=bool)
    changes: list[tuple[Ints, Ints, Floats]] = [(np.arange(0), np.arange(0), np.empty(0))]
    for label, rows in enumerate(
        np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    ):
        variables = shared.rows(rows).T
        for block in row_blocks(variables):
            cell, ordered = (label, block), np.sort(variables[block], axis=1)
            is_common, values, common_values = _runs(ordered, min_rows)
            present[cell] = count = (~np.isnan(ordered)).sum(axis=1)
            rare = count - is_common.sum(axis=1)
            is_open = (rare < min_rows) & (common_values == 1)
            if not shared.study.shared_as_features:
                is_open |= values <= np.clip(count / 2, np.clip(count - 1, 2, FEW_VALUES), 2 * FEW_VALUES)
            is_guarded[cell] = is_open & (rare > 0) & shared.is_number[block]
            # In a small class, to tell the common value would nearly be to tell the count.
            is_unsafe[cell] = is_guarded[cell] & ((common_values == 0) | (count < 2 * min_rows))
            own = np.flatnonzero(is_guarded[cell] & ~is_unsafe[cell])
            ordered, is_common = ordered[own], is_common[own]
            nearest = _nearest_common(ordered, is_common)
            usual[label, block.start + own] = np.where(common_values[own] == 1, nearest[:, 0], np.nan)
            column, rank = np.nonzero(~is_common & ~np.isnan(ordered))
            order = np.argsort(variables[block][own], axis=1)
            changes.append((rows[order[column, rank]], block.start + own[column], nearest[column, rank]))
    changed_rows, columns, replacements = map(np.concatenate, zip(*changes, strict=True))
    places = csr_array((np.arange(len(columns)) + 1, (changed_rows, columns)), (len(labels), shape[1]))
    return RareValues(present, is_guarded, is_unsafe, usual, places, replacements)


def _runs(ordered: Floats, min_rows: int) -> tuple[Flags, Ints, Ints]:
    """Returns which cells of each sorted line hold a common value, and counts all and common values."""
    is_first = np.ones(ordered.shape, dtype=bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    lengths = np.diff(np.flatnonzero(is_first), append=ordered.size)
    is_value = ~np.isnan(ordered)
    is_common = np.repeat(lengths >= min_rows, lengths).reshape(ordered.shape) & is_value
    return is_common, (is_first & is_value).sum(axis=1), (is_first & is_common).sum(axis=1)


def _nearest_common(ordered: Floats, is_common: Flags) -> Floats:
    below = np.maximum.accumulate(np.where(is_common, ordered, -np.inf), axis=1)
    above = np.minimum.accumulate(np.where(is_common, ordered, np.inf)[:, ::-1], axis=1)[:, ::-1]
    # Midway goes below in any unit, whatever the rounding.
    return np.where(ordered - below <= (above - ordered) * 1.001, below, above)


def _among_counts(shared: SharedVariables, labels: Ints, min_rows: int) -> RareValues:
    """In a sparse matrix the usual value is 0, or else the greatest, as where each cell is 0 or 1."""
    values, sizes = shared.values, np.bincount(labels)[:, None]
    at_greatest = values.copy()
    at_greatest.data = values.data == np.ravel(dense(values.max(axis=0)))[values.indices]
    off_zero, off_greatest = class_sums(values != 0, labels), sizes - class_sums(at_greatest, labels)
    is_low, is_high = (
        (off > 0) & (off < np.minimum(min_rows, sizes - 1)) for off in (off_zero, off_greatest)
    )
    is_unsafe = is_high | (is_low & (sizes < 2 * min_rows))
    return RareValues(sizes + 0 * off_zero, is_low | is_high, is_unsafe, np.where(is_low, 0, np.nan))
