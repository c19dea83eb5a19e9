"""The small-group rules: no statistic may depend on how many rows of a class have a rare trait, or on which.

A trait that 1 to `min_rows` - 1 rows of a class have, or lack, is reported as if half that most did.
Dropping the cell would show as much, and lose the very columns that tell the classes apart best.
"""

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, Matrix, class_sums, is_sparse, row_blocks
from fedcwan.common.data.shared_codes import SharedVariables


class SmallGroups:
    """Every array attribute has shape (classes, variables)."""

    def __init__(self, shared: SharedVariables, labels: Ints, min_rows: int) -> None:
        self._shared, self._labels, self._min_rows = shared, labels, min_rows
        least, greatest = shared.extremes()
        present, at_least, at_greatest = self._count(least, greatest)
        # Cells with too few values to say anything of.
        self._empty: Flags = present < min_rows
        # In a number's cell, all but a few rows stand at one end. Alone there, a row is a pattern only where
        # the column has no third value.
        is_binary = at_least + at_greatest == present
        low, high = (self._is_few(present - end) & ((end > 1) | is_binary) for end in (at_least, at_greatest))
        # In a small class, to tell the end would nearly be to tell the count.
        self._empty |= (low | high) & shared.is_number & (present < 2 * min_rows)
        self._present = np.where(self._empty, 0, present)
        self._pinned = (low | high) & shared.is_number & ~self._empty
        self._ends = np.where(low, least, greatest)
        self._at_ends = np.where(self._pinned, [low * present, ~low * present], [at_least, at_greatest])
        self._at_ends *= ~self._empty
        self._is_low = low
        # The categories whose rows are merged, and the part of a merged row that each one gets.
        self._parts = np.zeros(present.shape)
        self._merged = np.zeros(present.shape, dtype=bool)
        self._carriers = carriers = np.where(greatest == 1, at_greatest, 0) * ~self._empty
        for block in shared.category_blocks:
            for row, sizes in enumerate(carriers[:, block]):
                if sizes.sum() < 2 * min_rows and self._is_few(sizes).any():
                    self._empty[row, block] = True
                else:
                    self._merged[row, block], self._parts[row, block] = self._merge(sizes)
        # A category that is rare in every class does not show at all.
        self.unreported: Flags = self._empty | (~shared.is_number & (carriers < min_rows).all(axis=0))

    @property
    def withheld(self) -> Flags:
        """The cells whose true count does not leave."""
        return np.asarray(self._empty | self._pinned | self._merged)

    def rows(self, rows: Ints | slice) -> Matrix:
        """Returns those rows' variables, with no trace of who has a rare trait."""
        variables, labels = self._shared.rows(rows), self._labels[rows]
        if is_sparse(variables):
            variables = variables.copy()
            variables.data[self.withheld[np.repeat(labels, np.diff(variables.indptr)), variables.indices]] = 0
            return variables
        if not self.withheld.any():
            return variables
        variables = np.where(self._pinned[labels] & ~np.isnan(variables), self._ends[labels], variables)
        for block in self._shared.category_blocks:
            merged, own = self._merged[labels, block], variables[:, block]
            is_merged = ((own == 1) & merged).any(axis=1)
            own[is_merged] = self._parts[labels[is_merged], block]
        return np.where(self._empty[labels], np.nan, variables)

    def merged_scatter(self, variables: Ints) -> Floats:
        """Returns the scatter that merged rows would have, were each in one category as its parts say."""
        scatter = np.zeros((len(variables),) * 2)
        for block in self._shared.category_blocks:
            own = np.flatnonzero((variables >= block.start) & (variables < block.stop))
            parts = self._parts[:, variables[own]]
            rows = (self._carriers * self._merged)[:, block].sum(axis=1)
            scatter[np.ix_(own, own)] = np.diag(rows @ parts) - (parts.T * rows) @ parts
        return scatter

    @property
    def stand_in(self) -> float:
        return (self._min_rows - 1) / 2

    def steps_off_end(self, sums: Floats, variables: Ints) -> Floats:
        """Returns what a row that stands in for a rare trait adds to each pinned cell's code.

        It gets the mean code of the other classes' rows that are off that end. `sums` are by class.
        """
        present, pinned = self._present[:, variables], self._pinned[:, variables]
        at_end = np.where(self._is_low, *self._at_ends.sum(axis=1))[:, variables]
        off_end, end_codes = present.sum(axis=0) - at_end, sums / np.maximum(present, 1)
        off_codes = (sums.sum(axis=0) - at_end * end_codes) / np.maximum(off_end, 1)
        return np.asarray((pinned & (off_end > 0)) * (off_codes - end_codes))

    def _count(self, least: Floats, greatest: Floats) -> Floats:
        """Returns each cell's rows with a value, with the variable's least, and with its greatest."""
        counts = np.zeros((3, self._labels.max() + 1, len(least)))
        for block in row_blocks(self._shared.values):
            variables, labels = self._shared.rows(block), self._labels[block]
            if is_sparse(variables):
                sizes = np.bincount(labels, minlength=counts.shape[1])[:, None]
                at_greatest = variables.copy()
                at_greatest.data = variables.data == greatest[variables.indices]
                used, most = (
                    class_sums(marks, labels, len(sizes)) for marks in (variables != 0, at_greatest)
                )
                counts += np.broadcast_arrays(sizes, sizes - used, most)
            else:
                marks = ~np.isnan(variables), variables == least, variables == greatest
                counts += [class_sums(mark, labels, counts.shape[1]) for mark in marks]
        return counts

    def _merge(self, sizes: Floats) -> tuple[Flags, Floats]:
        """The rare categories of a class join a common one, or subtraction would give them back."""
        merged = self._is_few(sizes)
        if not merged.any():
            return merged, np.zeros(len(sizes))
        # The first, for a choice by size would tell of the sizes.
        common = np.flatnonzero(sizes >= self._min_rows)[:1]
        parts = merged * self.stand_in
        merged[common] = True
        total = sizes[merged].sum()
        if not len(common) or total < 2 * self._min_rows or total < parts.sum():
            return merged, merged / merged.sum()
        parts[common] = total - parts.sum()
        return merged, parts / total

    def _is_few(self, rows: Floats) -> Flags:
        return (rows > 0) & (rows < self._min_rows)
