"""Tells a table from counts or deep features, which are many columns of one sort."""

import numpy as np

from fedcwan.common.arrays import Floats, Matrix, is_sparse, unit_rows
from fedcwan.common.site_data import Kind, SiteData

# Narrower data are always a table.
MIN_FEATURE_WIDTH = 50
# From this width, numbers need not all be counts to be features.
WIDE = 256
SAMPLE_ROWS = 120


def kind_of(site: SiteData) -> Kind:
    """A column's unit makes no difference here."""
    if site.kind is not None:
        return site.kind
    values, width = site.values, site.layout.width
    if width < MIN_FEATURE_WIDTH or any(column.categories for column in site.layout.columns):
        return "table"
    if is_sparse(values):
        return "features"
    sample = _sample(values)
    if np.isnan(sample).mean() > 0.01:
        return "table"
    if is_signed(values):
        is_one_sort = are_components(site)
    else:
        is_one_sort = bool((sample == 0).mean() > 0.1 if width >= WIDE else not np.fmin.reduce(values).any())
    return "features" if is_one_sort or (width >= WIDE and _is_redundant(sample)) else "table"


def is_signed(values: Matrix) -> bool:
    sample = values.data if is_sparse(values) else _sample(values)
    return bool(3 * np.count_nonzero(sample < 0) > np.count_nonzero(sample > 0))


def are_components(site: SiteData) -> bool:
    """Principal components come in falling order of size, and standardising would undo them."""
    if site.layout.columns:
        return False
    ranks = np.nan_to_num(_sample(site.values)).std(axis=0).argsort().argsort()
    return bool(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] < -0.8)


def _is_redundant(sample: Floats) -> bool:
    """Whether two columns are on average more correlated than chance explains, as deep features are."""
    sample = np.nan_to_num(sample)
    columns = unit_rows((sample - sample.mean(axis=0)).T)
    width, rows = columns.shape
    mean_square = (np.square(columns.T @ columns).sum() - width) / (width * (width - 1))
    return bool(mean_square - 1 / max(rows - 1, 1) > 0.003)


def _sample(values: Floats) -> Floats:
    return values[:: max(1, len(values) // SAMPLE_ROWS)]
