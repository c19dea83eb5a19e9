"""The small-group rules: no statistic may depend on how many rows of a class have a rare trait, or on which.

A trait that 1 to `min_rows` - 1 rows of a class have, or lack, is reported as if half that most did.
Dropping the cell would show as much, and lose the very columns that tell the classes apart best.
"""

import numpy as np

from fedcwan.client.rare_values import find_rare_values
from fedcwan.common.arrays import Flags, Floats, Ints, Matrix, class_sums, is_sparse, row_blocks
from fedcwan.common.data.shared_codes import SharedVariables


class SmallGroups:
    """Every array attribute has shape (classes, variables)."""

    def __init__(self, shared: SharedVariables, labels: Ints, min_rows: int) -> None:
        self._shared, self._labels, self._min_rows = shared, labels, min_rows
        self._rare = rare = find_rare_values(shared, labels, min_rows)
        # Cells with too few values to say anything of.
        self._empty: Flags = (rare.present < min_rows) | rare.is_unsafe
        self._present = np.where(self._empty, 0, rare.present)
        self._pinned = ~np.isnan(rare.usual) & ~self._empty
        # The categories whose rows are merged, and the part of a merged row that each one gets.
        self._parts = np.zeros(rare.present.shape)
        self._merged = np.zeros(rare.present.shape, dtype=bool)
        self._carriers = carriers = self._count_carriers() * ~self._empty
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
        return np.asarray(self._empty | self._rare.is_guarded | self._merged)

    def rows(self, rows: Ints | slice) -> Matrix:
        """Returns those rows' variables, with no trace of who has a rare trait."""
        variables, labels = self._shared.rows(rows), self._labels[rows]
        if is_sparse(variables):
            variables = variables.copy()
            variables.data[self.withheld[np.repeat(labels, np.diff(variables.indptr)), variables.indices]] = 0
            return variables
        if not self.withheld.any():
            return variables
        variables = self._rare.merged(variables, rows)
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

    def steps_off_usual(self, sums: Floats, variables: Ints) -> Floats:
        """Returns what a row that stands in for a rare value adds to the code of a cell with one usual value.

        It gets the mean code of the other classes' rows that are off that value. `sums` are by class.
        """
        present, pinned = self._present[:, variables], self._pinned[:, variables]
        at_usual = self._count_usual()[:, variables]
        off_usual, usual_codes = present.sum(axis=0) - at_usual, sums / np.maximum(present, 1)
        off_codes = (sums.sum(axis=0) - at_usual * usual_codes) / np.maximum(off_usual, 1)
        return np.asarray((pinned & (off_usual > 0)) * (off_codes - usual_codes))

    def _count_usual(self) -> Floats:
        """Returns how many reported rows, of any class, have each pinned cell's usual value."""
        counts, left, blocks = np.zeros(self._pinned.shape), self._pinned.copy(), self._blocks
        while left.any():
            values = self._rare.usual[left.argmax(axis=0), np.arange(left.shape[1])]
            if is_sparse(self._shared.values):
                found = self._present.sum(axis=0) - sum((self.rows(at) != 0).sum(axis=0) for at in blocks)
            else:
                found = sum((self.rows(at) == values).sum(axis=0) for at in blocks)
            is_counted = left & (self._rare.usual == values)
            counts, left = np.where(is_counted, found, counts), left & ~is_counted
        return counts

    def _count_carriers(self) -> Floats:
        """Returns the rows of each class in each category."""
        counts, places = np.zeros(self._empty.shape), np.flatnonzero(~self._shared.is_number)
        for block in self._blocks if len(places) else ():
            marks = self._shared.values[block][:, places] == 1
            counts[:, places] += class_sums(marks, self._labels[block], len(counts))
        return counts

    @property
    def _blocks(self) -> list[slice]:
        return list(row_blocks(self._shared.values))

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
