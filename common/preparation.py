"""Turns a site's values into the dense rows that its networks take."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fedcwan.common.arrays import Floats, Ints, Matrix, dense, is_sparse, unit_rows
from fedcwan.common.components import principal_axes, signed_order
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.site_data import Kind, SiteData

# Appended to a table's rows, so that a row's length survives scaling to unit length.
TABLE_CONSTANT = 2.0
# Narrower data are always a table.
MIN_FEATURE_WIDTH = 50


@dataclass(frozen=True)
class Preparation:
    """Encode, centre, project, and scale to unit length."""

    # "raw" is the paper's: unit length and nothing else.
    kind: Literal["table", "features", "raw"]
    # For a table: each column's number of categories, 0 for numbers.
    category_counts: Ints | None = None
    # For a table: of each number and each category's indicator.
    origins: Floats | None = None
    scales: Floats | None = None
    centre: Floats | None = None
    axes: Floats | None = None

    def __call__(self, values: Matrix, dtype: type[np.floating[Any]] = np.float32) -> Floats:
        return self.normalise(self.project(self.encode(values, dtype)))

    def encode(self, values: Matrix, dtype: type[np.floating[Any]] = np.float32) -> Matrix:
        if self.category_counts is not None:
            scores = (_indicators(values, self.category_counts) - self.origins) / self.scales
            return tame(scores).astype(dtype)
        values = values.astype(dtype, copy=False)
        return root_scale(values) if self.kind == "features" else np.nan_to_num(dense(values))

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


def fit_reduced(site: SiteData, components: int = DEFAULTS.components) -> tuple[Preparation, Floats]:
    """The preparation, and the site's rows as far as `project`."""
    preparation = _fit_table(site) if kind_of(site) == "table" else Preparation("features")
    encoded = preparation.encode(site.values)
    centre = np.asarray(encoded.mean(axis=0, dtype=np.float64), dtype=np.float32)
    if preparation.kind == "table" and encoded.shape[1] <= components:
        axes = signed_order(encoded - centre)
    else:
        axes = principal_axes(encoded, centre, components)
    preparation = replace(preparation, centre=centre, axes=axes)
    return preparation, preparation.project(encoded)


def kind_of(site: SiteData) -> Kind:
    """Counts and deep features are many columns on one scale, where a column's size carries meaning."""
    if site.kind is not None:
        return site.kind
    if site.layout.width < MIN_FEATURE_WIDTH or any(column.categories for column in site.layout.columns):
        return "table"
    if is_sparse(site.values):
        return "features"
    sample = site.values[:: max(1, len(site.values) // 200)].astype(np.float64)
    if np.isnan(sample).mean() > 0.01:
        return "table"
    sample = np.nan_to_num(sample)
    used = np.count_nonzero(sample, axis=0)
    if not used.any():
        return "table"
    sizes = np.abs(sample).sum(axis=0)[used > 0] / used[used > 0]
    small, large = np.quantile(sizes, [0.05, 0.95])
    return "features" if large < 20 * small and sizes.max() < 20 * large else "table"


def root_scale(values: Matrix) -> Matrix:
    """Signed square roots, each row of unit length. A gap counts as 0."""
    if is_sparse(values):
        roots = values.copy()
        roots.data = _signed_root(roots.data)
        lengths = np.sqrt(roots.multiply(roots).sum(axis=1))
        roots.data /= np.repeat(np.maximum(np.ravel(lengths), 1e-12), np.diff(roots.indptr))
        return roots
    return unit_rows(_signed_root(values))


def _signed_root(values: Floats) -> Floats:
    # fmax takes 0 for NaN.
    roots: Floats = np.copysign(np.sqrt(np.fmax(np.abs(values), 0)), values)
    return roots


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


def _fit_table(site: SiteData) -> Preparation:
    counts = np.zeros(site.layout.width, dtype=np.int64)
    counts[: len(site.layout.columns)] = [len(column.categories or ()) for column in site.layout.columns]
    values = _indicators(site.values, counts)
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
    return Preparation("table", counts, origins, scales)


def _indicators(values: Matrix, category_counts: Ints) -> Floats:
    """The numbers, then a 0/1 column for each category. Gaps stay NaN."""
    values = dense(values).astype(np.float64, copy=False)
    blocks = [values[:, category_counts == 0]]
    for column in np.flatnonzero(category_counts):
        codes = values[:, [column]]
        blocks.append(np.where(np.isnan(codes), np.nan, codes == np.arange(category_counts[column])))
    return np.hstack(blocks)
