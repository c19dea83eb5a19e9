"""The one path by which every command and the estimator read data."""

from fedcwan.common.reading.files import read_like, read_site, read_truth
from fedcwan.common.reading.matrices import mat_trials
from fedcwan.common.reading.memory import site_from_arrays, values_like
from fedcwan.common.reading.options import ReadOptions

__all__ = [
    "ReadOptions",
    "mat_trials",
    "read_like",
    "read_site",
    "read_truth",
    "site_from_arrays",
    "values_like",
]
