"""A source's class statistics on the shared columns, under the small-group rules."""

from typing import NamedTuple

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, Matrix, dense, is_sparse, one_hot
from fedcwan.common.matching import shared_measures
from fedcwan.common.measures import scale_measures
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


class SharedStatistics(NamedTuple):
    measures: Ints
    # Classes by measures.
    means: Floats
    counts: Ints
    spreads: Floats


def shared_statistics(data: SiteData, labels: Ints, study: Study, min_rows: int) -> SharedStatistics:
    measures, values = shared_measures(data, study)
    members = one_hot(labels, int(labels.max()) + 1).T
    if study.shared_as_features:
        # Among counts and deep features, a gap is a 0.
        values = values if is_sparse(values) else np.nan_to_num(values)
        counts = np.repeat(members.sum(axis=1, keepdims=True), len(measures), axis=1)
    else:
        values = dense(values)
        counts = members @ ~np.isnan(values)
    withheld = (counts < min_rows) | _rare_traits(values, members, counts, min_rows)
    columns = np.asarray(study.measure_columns, dtype=np.intp)[measures]
    for column in np.unique(columns):
        if study.shared_columns[column].categories is not None:
            block = columns == column
            sizes = members @ (values[:, block] == 1)
            withheld[:, block] = _hide_remainder(withheld[:, block], sizes, counts[:, block][:, 0], min_rows)
    # Withheld cells go before any centre or scale is computed, or subtraction would give them back.
    scores = scale_measures(_without(values, withheld, labels), study.shared_as_features)
    counts = np.where(withheld, 0, counts).astype(np.float64)
    scores = scores.astype(np.float64)
    sums, squares = members @ scores, members @ (scores * scores)
    total = np.maximum(counts.sum(axis=0), 1)
    centre = sums.sum(axis=0) / total
    variance = squares.sum(axis=0) / total - centre**2
    # A contrast needs two classes and a column that varies.
    kept = ((~withheld).sum(axis=0) >= 2) & (variance > 1e-10 * squares.sum(axis=0) / total)
    counts, sums, scale = counts[:, kept], sums[:, kept], np.sqrt(variance[kept])
    means = np.where(counts > 0, sums / np.maximum(counts, 1) - centre[kept], 0) / scale
    between = (counts * means**2).sum(axis=0) / total[kept]
    rounded = (counts // min_rows * min_rows).astype(np.int32)
    return SharedStatistics(measures[kept], means, rounded, np.sqrt(np.maximum(1 - between, 0)))


def _is_few(rows: Floats, min_rows: int) -> Flags:
    return (rows > 0) & (rows < min_rows)


def _rare_traits(values: Matrix, members: Floats, counts: Floats, min_rows: int) -> Flags:
    """Cells whose mean would tell of something that only a few rows of the class have, or lack.

    That is so where all but a few rows stand at the column's least or greatest value: a rare category, a rare
    yes or no, a word that few texts use.
    """
    at_ends = np.array(_at_ends(values, members, counts))
    # A single row at the end is a pattern only where the column has no third value.
    is_pattern = (at_ends > 1) | (at_ends.sum(axis=0) == counts)
    return np.asarray((_is_few(counts - at_ends, min_rows) & is_pattern).any(axis=0))


def _at_ends(values: Matrix, members: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """How many rows of each class have the column's least value, and how many its greatest."""
    if not is_sparse(values):
        return members @ (values == np.fmin.reduce(values)), members @ (values == np.fmax.reduce(values))
    at_greatest = values.copy()
    at_greatest.data = values.data == np.ravel(dense(values.max(axis=0)))[values.indices]
    return counts - members @ (values != 0), members @ at_greatest


def _hide_remainder(withheld: Flags, sizes: Floats, totals: Floats, min_rows: int) -> Flags:
    """The rows that the released categories leave over are known by subtraction, so must not be few."""
    for hidden, own_sizes, total in zip(withheld, sizes, totals, strict=True):
        for smallest in np.argsort(own_sizes, kind="stable"):
            if own_sizes[smallest] and _is_few(total - own_sizes[~hidden].sum(), min_rows):
                hidden[smallest] = True
    return withheld


def _without(values: Matrix, withheld: Flags, labels: Ints) -> Matrix:
    if not is_sparse(values):
        return np.where(withheld[labels], np.nan, values)
    kept = values.copy()
    kept.data[withheld[np.repeat(labels, np.diff(values.indptr)), values.indices]] = 0
    return kept
