"""Finds the rows that a covariance would give away.

If some combination of the codes is constant but for k rows, as when two traits differ in one person, its
covariances with the other codes are the sum of those rows' codes. Each has a leverage of 1/k or more.
"""

import numpy as np

from fedcwan.common.arrays import Flags, Floats


def are_isolated(residuals: Floats, precision: Floats, rows: int, min_rows: int) -> Flags:
    """`residuals` are codes less their class means, and `precision` is the inverse of all `rows`' scatter."""
    leverages = ((residuals @ precision) * residuals).sum(axis=1)
    # Ordinary rows have about codes / rows before any is isolated.
    return np.asarray(leverages > min(1 / min_rows + len(precision) / rows, 0.9))
