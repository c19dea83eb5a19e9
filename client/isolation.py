"""Keeps a covariance from giving single rows away.

If some combination of the codes is constant but for k rows, as when two traits differ in one person, its
covariances with the other codes are the sum of those rows' codes. Where those rows stand out clearly, their
leverage is near 1/k, and they are left out. Where they stand out only a little, rounding covers them.
"""

import numpy as np

from fedcwan.common.arrays import Flags, Floats

# In squared units of a code: a row must stand out by about half a standard deviation to have leverage.
RIDGE = 0.25
# With fewer, a covariance comes close to giving the rows back.
ROWS_PER_CODE = 3
# Leaving rows out can isolate others. After this many tries, no covariance is sent.
ATTEMPTS = 10


def hat_precision(scatter: Floats) -> tuple[Floats, float]:
    """Returns the matrix of the leverages' quadratic form, and the sum of all rows' leverages."""
    precision = np.linalg.inv(scatter + RIDGE * np.eye(len(scatter)))
    return precision, float(np.vdot(precision, scatter))


def are_isolated(residuals: Floats, precision: Floats, mean_leverage: float, min_rows: int) -> Flags:
    """`residuals` are some rows' codes less their class means."""
    return np.asarray(((residuals @ precision) * residuals).sum(axis=1) > 1 / min_rows + mean_leverage)


def rounded(covariance: Floats, rows: int, min_rows: int) -> Floats:
    """Returns the nearest covariance to one whose correlations move in steps of about `min_rows` rows."""
    spreads = np.sqrt(np.diag(covariance).clip(1e-12))
    steps = np.outer(spreads, spreads) * min_rows / rows
    coarse = np.round(covariance / steps) * steps
    np.fill_diagonal(coarse, np.diag(covariance))
    sizes, axes = np.linalg.eigh(coarse)
    nearest = axes * sizes.clip(0) @ axes.T
    return np.asarray((nearest + nearest.T) / 2)
