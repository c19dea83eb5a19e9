"""Turns a site's values into the dense rows that its networks take."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fedcwan.common.arrays import Floats, Ints, Matrix, are_seldom_used, dense, is_sparse, unit_rows
from fedcwan.common.components import column_weights, principal_axes, signed_order
from fedcwan.common.data.codes import indicators
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.kinds import are_components, is_signed, kind_of
from fedcwan.common.site_data import SiteData

# Appended to a table's rows, so that a row's length survives scaling to unit length.
TABLE_CONSTANT = 2.0


@dataclass(frozen=True)
class Preparation:
    """Encode, centre, project, and scale to unit length."""

    # "raw" is the paper's: unit length and nothing else.
    kind: Literal["table", "features", "raw"]
    # For features: the power to which each value's size, in these units, is raised.
    power: float = 1.0
    units: Floats | None = None
    # For a table: each column's number of categories, 0 for numbers.
    category_counts: Ints | None = None
    # Of each number and each category's indicator. Features have no origins.
    origins: Floats | None = None
    scales: Floats | None = None
    centre: Floats | None = None
    axes: Floats | None = None

    def __call__(self, values: Matrix, dtype: type[np.floating[Any]] = np.float32) -> Floats:
        return self.normalise(self.project(self.encode(values, dtype)))

    def encode(self, values: Matrix, dtype: type[np.floating[Any]] = np.float32) -> Matrix:
        if self.category_counts is not None and self.origins is not None and self.scales is not None:
            scores = (indicators(dense(values), self.category_counts) - self.origins) / self.scales
            return tame(scores).astype(dtype)
        values = (values if self.units is None else values / self.units).astype(dtype, copy=False)
        if self.kind == "raw":
            return np.nan_to_num(dense(values))
        rows = unit_matrix(signed_power(values, self.power))
        return rows if self.scales is None else unit_matrix(rows * (1 / self.scales))

    def project(self, encoded: Matrix) -> Floats:
        if self.axes is None or self.centre is None:
            return dense(encoded)
        projected: Floats = encoded @ self.axes - self.centre.astype(encoded.dtype) @ self.axes
        return projected

    def normalise(self, projected: Floats) -> Floats:
        if self.kind == "table":
            projected = np.pad(projected, ((0, 0), (0, 1)), constant_values=TABLE_CONSTANT)
        return unit_rows(projected)


def fit_plain(site: SiteData) -> Preparation:
    """The paper's preparation. It has none for tables, so those are standardised first."""
    return _fit_table(site) if kind_of(site) == "table" else Preparation("raw")


def fit_reduced(site: SiteData, components: int = DEFAULTS.components) -> tuple[Preparation, Matrix]:
    """The preparation, and the site's rows as far as `encode`."""
    if kind_of(site) == "table":
        preparation = _fit_table(site)
        encoded = preparation.encode(site.values)
    else:
        preparation, encoded = _fit_features(site)
    centre = np.asarray(encoded.mean(axis=0, dtype=np.float64), dtype=np.float32)
    if preparation.kind == "features":
        axes = principal_axes(encoded, centre, components)
    else:
        weights = column_weights(encoded - centre)
        weighted = (encoded - centre) * weights
        is_narrow = encoded.shape[1] <= components
        axes = signed_order(weighted) if is_narrow else principal_axes(weighted, 0 * centre, components)
        axes = weights[:, None] * axes
    return replace(preparation, centre=centre, axes=axes), encoded


def signed_power(values: Matrix, power: float) -> Matrix:
    """A gap counts as 0."""
    if is_sparse(values):
        powers = values.copy()
        powers.data = signed_power(values.data, power)
        return powers
    # fmax takes 0 for NaN.
    return np.copysign(np.fmax(np.abs(values), 0) ** power, values)


def unit_matrix(values: Matrix) -> Matrix:
    if not is_sparse(values):
        return unit_rows(values)
    return (values * (1 / np.maximum(np.sqrt((values * values).sum(axis=1)), 1e-12))[:, None]).tocsr()


def robust_moments(values: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and spread, with its tails pulled in. A constant or empty column has spread inf."""
    ordered = np.sort(values, axis=0)
    present = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0), 1)
    columns = np.arange(values.shape[1])
    tail = present // 40
    low, high = ordered[tail, columns], ordered[present - 1 - tail, columns]
    # Where nearly all rows are equal, the tails are all there is.
    clipped = np.where(low < high, np.clip(ordered, low, high), ordered)
    means = np.nansum(clipped, axis=0) / present
    deviations = np.nan_to_num(clipped - means)
    # Dividing first keeps the squares of very large or small units within range.
    largest = np.maximum(np.abs(deviations).max(axis=0), np.finfo(values.dtype).tiny)
    spreads = largest * np.sqrt(np.square(deviations / largest).sum(axis=0) / present)
    varies = ordered[0] < ordered[present - 1, columns]
    return means, np.where(varies, spreads, np.inf)


def tame(scores: Floats) -> Floats:
    """Nearly the identity up to 3 standard deviations and logarithmic beyond. A gap becomes the mean."""
    tamed: Floats = 4 * np.arcsinh(np.clip(np.nan_to_num(scores), -1e4, 1e4) / 4)
    return tamed


def _fit_features(site: SiteData) -> tuple[Preparation, Matrix]:
    """Counts and rectified features have long tails, which a root pulls in. Signed ones are left alone."""
    values, units = site.values, None
    # What is saved of a column must not be a few rows' own values.
    signed, is_rare = is_signed(values), are_seldom_used(values, DEFAULTS.min_rows)
    if not is_sparse(values) and (not are_components(site) if signed else site.layout.columns):
        # Dividing by a column's typical size takes out its unit, and leaves how often it is 0.
        sizes = np.abs(np.nan_to_num(values))
        units = sizes.sum(axis=0) / np.maximum(np.count_nonzero(sizes, axis=0), 1)
        units[is_rare] = 1 if is_rare.all() else np.median(units[~is_rare])
    preparation = Preparation("features", 1.0 if signed else DEFAULTS.feature_power, units=units)
    rows = preparation.encode(values)
    if signed:
        return preparation, rows
    spreads = np.sqrt(np.maximum((rows * rows).mean(axis=0) - rows.mean(axis=0) ** 2, 0))
    is_used = spreads > 1e-6
    floor = 0.3 * spreads.sum() / max(np.count_nonzero(is_used), 1)
    spreads[is_rare] = spreads[is_rare].sum() / max(np.count_nonzero(is_rare & is_used), 1)
    # Halfway to equal spreads, with a floor that keeps rare columns small.
    scales = np.sqrt(spreads + floor + 1e-12)
    scales = scales.astype(np.float32)
    return replace(preparation, scales=scales), unit_matrix(rows * (1 / scales))


def _fit_table(site: SiteData) -> Preparation:
    counts = site.layout.category_counts
    values = indicators(dense(site.values), counts)
    origins, scales = robust_moments(values)
    start = int(np.count_nonzero(counts == 0))
    for count in counts[counts > 0]:
        # One scale for all of a column's categories, or a rare one would outweigh every other column.
        block = slice(start, start + count)
        seen = values[~np.isnan(values[:, start]), block]
        origins[block] = seen.sum(axis=0) / max(len(seen), 1)
        variance = float(np.sum(origins[block] * (1 - origins[block])))
        scales[block] = np.where(np.isfinite(scales[block]), np.sqrt(variance), np.inf)
        start += count
    return Preparation("table", category_counts=counts, origins=origins, scales=scales)
