"""A source's class statistics on the shared columns, under the small-group rules."""

from typing import NamedTuple

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, dense, one_hot
from fedcwan.common.matching import shared_measures
from fedcwan.common.messages import MAX_STANDARD_SCORE
from fedcwan.common.preparation import robust_moments, root_scale, tame
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


class SharedStatistics(NamedTuple):
    measures: Ints
    means: Floats
    counts: Ints
    spreads: Floats


def shared_statistics(data: SiteData, labels: Ints, study: Study, min_rows: int) -> SharedStatistics:
    measures, values = shared_measures(data, study)
    values = dense(values)
    members = one_hot(labels, int(labels.max()) + 1).astype(np.float64)
    columns = np.asarray(study.measure_columns, dtype=np.intp)[measures]
    is_category = np.array([study.shared_columns[column].categories is not None for column in columns], bool)
    counts = members.T @ ~np.isnan(values)
    released = (counts >= min_rows) & ~_rare(values, members, counts, columns, is_category, min_rows)
    # Withheld cells go before any centre or scale is computed, or subtraction would give them back.
    values = np.where(released[labels], values, np.nan)
    present = ~np.isnan(values)
    if study.shared_as_features:
        values = np.where(present, root_scale(values), np.nan)
    origins, scales = robust_moments(values)
    scores = tame((values - origins) / scales)
    counts = counts * released
    means = members.T @ scores / np.maximum(counts, 1)
    squares = np.square((scores - means[labels]) * present).sum(axis=0)
    spreads = np.sqrt(squares / np.maximum(counts.sum(axis=0) - released.sum(axis=0), 1))
    # A contrast needs two classes and a column that varies.
    kept = (released.sum(axis=0) >= 2) & np.isfinite(scales)
    return SharedStatistics(
        measures[kept],
        means[:, kept],
        (counts[:, kept] // min_rows * min_rows).astype(np.int32),
        spreads[kept].clip(0, MAX_STANDARD_SCORE),
    )


def _rare(
    values: Floats, members: Floats, counts: Floats, columns: Ints, is_category: Flags, min_rows: int
) -> Flags:
    """Cells whose mean would tell of a trait that only a few rows of the class have, or lack."""

    def is_few(rows: Floats) -> Flags:
        return (rows > 0) & (rows < min_rows)

    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    at_low, at_high = members.T @ (values == low), members.T @ (values == high)
    # A number with two values is a category, whatever its type.
    two_valued = (at_low + at_high >= counts).all(axis=0)
    rare: Flags = two_valued & (is_few(at_low) | is_few(at_high))
    for column in np.unique(columns[is_category]):
        block = np.flatnonzero(columns == column)
        having = members.T @ (values[:, block] == 1)
        for row, (total, sizes) in enumerate(zip(counts[:, block[0]], having, strict=True)):
            # The rows that the released categories leave over are known by subtraction.
            for smallest in np.argsort(sizes, kind="stable"):
                if sizes[smallest] and is_few(total - sizes[~rare[row, block]].sum()):
                    rare[row, block[smallest]] = True
    return rare
