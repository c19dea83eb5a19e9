"""The one place where noise is added and the privacy budget is kept.

Two tables are neighbours if one has a row more. Each measurement bounds what a row can add, sums whole
numbers so that nothing is rounded, and takes OpenDP's discrete Gaussian. Their costs add up in
zero-concentrated differential privacy (Bun and Steinke 2016). A measurement may be planned from earlier
results, since the total has a fixed limit (Feldman and Zrnic 2021).
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from opendp.combinators import make_zCDP_to_approxDP
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian
from opendp.metrics import l2_distance
from opendp.mod import Measurement, binary_search, enable_features

from fedcwan.common.arrays import Floats, Ints, Matrix, class_sums, dense, is_sparse
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.limits import MAX_EPSILON

enable_features("contrib")

# A row at its bound is this many steps long. Products of the most rows that a site may have then stay exact.
STEPS = 2**14
# Leaves room for rounding, both in a row's length and in the sum of the costs.
MARGIN = 1 - 1e-9

# Returns whole numbers with noise of this scale added.
Noise = Callable[[Ints, float], Ints]


def _gaussian(scale: float) -> Measurement:
    return make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T=float), scale)


def secure_noise(values: Ints, scale: float) -> Ints:
    return np.array(_gaussian(scale)(values), dtype=np.int64)


def seeded_noise(seed: int) -> Noise:
    """For simulation alone: whoever knows the seed can take this noise off again."""
    rng = np.random.default_rng(seed)
    return lambda values, scale: values + rng.normal(0, scale, len(values)).round().astype(np.int64)


def _epsilon_at(scale: float) -> float:
    return float(make_zCDP_to_approxDP(_gaussian(scale)).map(1.0).epsilon(DEFAULTS.privacy.delta))


@cache
def rho_of(epsilon: float) -> float:
    """Returns the largest zero-concentrated cost ρ that stays within (ε, δ)."""
    scale = binary_search(lambda scale: _epsilon_at(scale) <= epsilon, bounds=(0.05, 1e4))
    return float(_gaussian(scale).map(1.0))


def total_epsilon(epsilons: Sequence[float]) -> float:
    """Returns the ε of several releases together, at the same δ. It is less than their sum."""
    if not (rho := sum(map(rho_of, epsilons))):
        return 0.0
    # Far past any useful bound, OpenDP's conversion overflows.
    return _epsilon_at((2 * rho) ** -0.5) if rho < 4 * rho_of(MAX_EPSILON) else np.inf


class Noisy(NamedTuple):
    values: Floats
    # The standard deviation of the noise in each value.
    noise: float


class Budget:
    """What one release may spend. Each measurement takes a `share` of the whole."""

    def __init__(self, epsilon: float, noise: Noise = secure_noise) -> None:
        self._whole, self._spent, self._noise = rho_of(epsilon), 0.0, noise

    @property
    def left(self) -> float:
        return 1 - self._spent / self._whole

    def set_aside(self, share: float) -> float:
        """Counts that share as spent, for later measurements, and returns it."""
        self._spent += share * self._whole
        return share

    def noise_at(self, share: float) -> float:
        """Returns the noise in a sum to which a row adds a length of at most 1."""
        return float((2 * self._whole * share * MARGIN) ** -0.5)

    def histograms(self, columns: Iterable[tuple[Ints, int]], share: float) -> tuple[list[Floats], float]:
        """Returns each column's counts, and their noise.

        A column is each row's bin, or -1 for none, with the number of bins.
        """
        counts = [np.bincount(bins + 1, minlength=size + 1)[1 : size + 1] for bins, size in columns]
        noisy = self._measure(np.concatenate(counts), np.sqrt(len(counts)), share)
        return np.split(noisy.values, np.cumsum([len(own) for own in counts])[:-1]), noisy.noise

    def class_sums(
        self, blocks: Iterable[tuple[Matrix, Ints]], shape: tuple[int, int], bound: float, share: float
    ) -> Noisy:
        """Returns the sums of rows no longer than `bound`, by their labels, with `shape` (classes, width)."""
        sums = np.zeros(shape)
        for rows, labels in blocks:
            sums += class_sums(_in_steps(rows, bound), labels, len(sums))
        noisy = self._measure(sums, STEPS, share)
        return Noisy(noisy.values * bound / STEPS, noisy.noise * bound / STEPS)

    def products(self, blocks: Iterable[Matrix], width: int, bound: float, share: float) -> Noisy:
        """Returns XᵀX for rows no longer than `bound`. On its diagonal the noise is √2 times as large."""
        products = np.zeros((width, width))
        for steps in (_in_steps(rows, bound) for rows in blocks):
            products += dense(steps.T @ steps)
        noisy, unit = self._measure(products, STEPS**2, share), (bound / STEPS) ** 2
        return Noisy((noisy.values + noisy.values.T) * unit / 2, noisy.noise * unit / np.sqrt(2))

    def _measure(self, exact: Floats | Ints, sensitivity: float, share: float) -> Noisy:
        scale = float(sensitivity) * self.noise_at(share)
        self._spent += _gaussian(scale).map(float(sensitivity))
        if self._spent > self._whole:
            raise RuntimeError("A measurement would exceed the privacy budget.")
        noisy = self._noise(exact.astype(np.int64).ravel(), scale)
        return Noisy(noisy.reshape(exact.shape).astype(float), scale)


def _in_steps(rows: Matrix, bound: float) -> Matrix:
    """Returns rows of whole numbers, no longer than STEPS whatever they held."""
    rows = rows.astype(np.float64)
    cells = rows.data if is_sparse(rows) else rows
    np.clip(np.nan_to_num(cells, copy=False), -1e100, 1e100, out=cells)
    factors = STEPS * MARGIN / np.maximum(np.sqrt((rows * rows).sum(axis=1)), bound)
    cells *= np.repeat(factors, np.diff(rows.indptr)) if is_sparse(rows) else factors[:, None]
    np.trunc(cells, out=cells)
    return rows
