"""A source's class statistics on the shared columns, from all its rows."""

from typing import NamedTuple

import numpy as np

from fedcwan.client.small_groups import SmallGroups
from fedcwan.common.arrays import Flags, Floats, Ints, class_sums, dense, row_blocks, sample_rows
from fedcwan.common.data.shared_codes import SharedVariables
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import MOST_COVARIANCE_CODES
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study

# With fewer, a covariance comes close to giving the rows back.
ROWS_PER_CODE = 3


class ClassStatistics(NamedTuple):
    # Indices into the study's codes.
    codes: Ints
    # Classes by codes; 0 where a class has too few values.
    means: Floats
    # Codes by codes, within classes; empty where it may not be sent.
    covariance: Floats
    # The value codes that the site has, and which of them each class withholds.
    variables: Ints
    withheld: Flags


def class_statistics(data: SiteData, labels: Ints, study: Study, min_rows: int) -> ClassStatistics:
    """`labels` number the classes that are reported on, from 0."""
    shared, sizes = SharedVariables.of(data, study), np.bincount(labels)
    groups = SmallGroups(shared, labels, min_rows)
    # Rare traits go before any centre or scale is computed, or subtraction would give them back.
    coding = shared.fit(groups.rows(sample_rows(len(labels), DEFAULTS.preparation_rows)))
    counts = sizes[:, None] * ~groups.unreported[:, coding.variables]
    # A contrast needs two classes.
    usable = np.flatnonzero(np.count_nonzero(counts, axis=0) >= 2)
    counts, is_narrow = counts[:, usable], len(usable) <= MOST_COVARIANCE_CODES
    sums: Floats = np.zeros(counts.shape)
    squares = np.zeros(len(usable))
    products = np.zeros((len(usable) * is_narrow,) * 2)
    for block in row_blocks(shared.values):
        codes = coding(groups.rows(block))[:, usable].astype(np.float64, copy=False)
        sums += class_sums(codes, labels[block], len(sizes))
        squares += (codes * codes).sum(axis=0)
        if is_narrow:
            products += dense(codes.T @ codes)
    rows = counts.sum(axis=0)
    variances = squares / rows - (sums.sum(axis=0) / rows) ** 2
    kept = np.flatnonzero(variances > 1e-10 * squares / rows + 1e-20)
    scales = np.sqrt(variances[kept]) if study.shared_as_features else np.ones(len(kept))
    covariance = np.zeros((0, 0))
    if is_narrow and len(labels) >= ROWS_PER_CODE * len(kept):
        within = (products - sums.T @ (sums / sizes[:, None]))[np.ix_(kept, kept)] / (
            len(labels) - len(sizes)
        )
        covariance = (within + within.T) / (2 * np.outer(scales, scales))
    sums = groups.restored(sums, coding.variables[usable])
    means = np.where(counts > 0, sums / sizes[:, None] - sums.sum(axis=0) / rows, 0)[:, kept] / scales
    return ClassStatistics(coding.indices[usable[kept]], means, covariance, shared.indices, groups.withheld)
