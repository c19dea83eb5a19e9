"""Axes for a site's rows that do not depend on the order or the signs of its columns."""

import numpy as np

from fedcwan.common.arrays import Floats, Matrix, unit_rows

LONE_COLUMNS = 20
MOST_COMPARED_COLUMNS = 5000


def principal_axes(rows: Matrix, centre: Floats, count: int) -> Floats:
    """Randomised PCA. The random start mixes rows, not columns, and sparse rows are never centred."""

    def times(axes: Floats) -> Floats:
        return np.asarray(rows @ axes - centre @ axes)

    def transposed_times(scores: Floats) -> Floats:
        return np.asarray(rows.T @ scores - np.outer(centre, scores.sum(axis=0)))

    mixture = _fixed_noise(rows.shape[0], min(count, *rows.shape))
    if mixture.shape[1] == rows.shape[0]:
        mixture = np.eye(rows.shape[0], dtype=np.float32)
    axes = transposed_times(mixture)
    scores = times(axes)
    axes = transposed_times(scores @ _whitener(scores))
    axes = axes @ _whitener(axes)
    scores = times(axes)
    variances, rotation = np.linalg.eigh((scores.T @ scores).astype(np.float64))
    rotation = rotation[:, np.argsort(-variances)].astype(np.float32)
    signs = np.where(_fingerprints(scores) @ rotation < 0, np.float32(-1), np.float32(1))
    return np.asarray(axes @ (rotation * signs))


def signed_order(centred: Floats) -> Floats:
    """Axes that only reorder and flip the columns that vary."""
    prints = _fingerprints(centred)
    order = np.argsort(-np.abs(prints), kind="stable")
    order = order[: max(1, np.count_nonzero(prints))]
    return np.diag(np.where(prints < 0, np.float32(-1), np.float32(1)))[:, order]


def column_weights(centred: Floats) -> Floats:
    """Columns that go with no other are mostly noise where there are many, so they share a fixed budget."""
    sample = unit_rows(centred[:: max(1, len(centred) // 2000)].T)
    width, rows = sample.shape
    if not LONE_COLUMNS < width <= MOST_COMPARED_COLUMNS:
        return np.ones(width, dtype=np.float32)
    squares = np.square(sample @ sample.T)
    np.fill_diagonal(squares, 0)
    # About the largest that chance gives among all pairs.
    is_linked = rows * squares.max(axis=1) > 4 * np.log(width)
    linked = int(is_linked.sum())
    budget = max(LONE_COLUMNS, linked) / max(width - linked, 1)
    return np.where(is_linked, 1, np.sqrt(min(budget, 1))).astype(np.float32)


def _whitener(columns: Floats) -> Floats:
    """Makes `columns` orthonormal, less those that depend on the others."""
    precise = columns.astype(np.float64)
    variances, rotation = np.linalg.eigh(precise.T @ precise)
    kept = variances >= variances[-1] * 1e-11
    return np.asarray(rotation[:, kept] / np.sqrt(np.maximum(variances[kept], 1e-30)), dtype=np.float32)


def _fingerprints(columns: Floats) -> Floats:
    return np.asarray(_fixed_noise(len(columns), 1)[:, 0] @ columns)


def _fixed_noise(rows: int, columns: int) -> Floats:
    return np.random.default_rng(0).random((rows, columns), dtype=np.float32) - np.float32(0.5)
