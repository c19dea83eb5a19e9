"""The one scale on which every site measures the shared columns."""

import numpy as np

from fedcwan.common.arrays import Matrix, dense
from fedcwan.common.kinds import MIN_FEATURE_WIDTH
from fedcwan.common.preparation import robust_moments, signed_power, tame, unit_matrix


def scale_measures(values: Matrix, as_features: bool) -> Matrix:
    """Tames the tails, and makes a gap 0. Sparse features stay sparse."""
    if as_features:
        roots = signed_power(values, 0.5)
        # The length of a few columns is no measure of a row's size.
        return unit_matrix(roots) if values.shape[1] >= MIN_FEATURE_WIDTH else roots
    values = dense(values).astype(np.float64, copy=False)
    origins, scales = robust_moments(values)
    return tame((values - origins) / scales)
