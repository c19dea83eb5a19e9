"""Array types, and the few operations on rows that every part needs."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
# A dense array or a SciPy CSR array.
Matrix: TypeAlias = Any

UNLABELLED = -1
_BLOCK_CELLS = 1_000_000


def unit_rows(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i->...", rows, rows))[..., None]
    scaled: Floats = rows / np.maximum(lengths, 1e-12)
    return scaled


def softmax(scores: Floats) -> Floats:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    logs: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return logs


def one_hot(labels: Ints, n_classes: int) -> Floats:
    """An unlabelled row is all zeros."""
    return np.asarray(labels[:, None] == np.arange(n_classes), dtype=np.float32)


def is_sparse(values: Matrix) -> bool:
    return not isinstance(values, np.ndarray)


def dense(values: Matrix) -> Floats:
    return np.asarray(values.toarray() if is_sparse(values) else values)


def ranks_in_class(labels: Ints, rng: np.random.Generator) -> Ints:
    """Each row's place in a random order of the rows with its label."""
    order = np.lexsort((rng.random(len(labels)), labels))
    ordered = labels[order]
    ranks = np.empty(len(labels), dtype=np.intp)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(ordered, ordered)
    return ranks


def sample_by_class(labels: Ints, most: int, rng: np.random.Generator) -> Ints:
    """The rising numbers of up to `most` rows of each label."""
    return np.flatnonzero(ranks_in_class(labels, rng) < most)


def sample_rows(rows: int, most: int) -> Ints:
    """The rising numbers of up to `most` of the rows, the same on every call."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def row_blocks(values: Matrix) -> Iterator[slice]:
    """Slices of the rows, small enough that copies of one take little memory."""
    rows = values.shape[0]
    step = max(1, rows * _BLOCK_CELLS // max(values.size, 1))
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def are_seldom_used(values: Matrix, least: int) -> Flags:
    """Returns the columns in which fewer rows than that, and than half of all, hold anything but 0."""
    used = sum(
        ((rows := values[block]) > 0).sum(axis=0) + (rows < 0).sum(axis=0) for block in row_blocks(values)
    )
    return np.asarray(used < min(least, values.shape[0] / 2))


def class_sums(rows: Matrix, labels: Ints, n_classes: int | None = None) -> Floats:
    """The sum of each class's rows, in double precision. By default the largest label is the last class."""
    from scipy.sparse import csc_array

    sums = np.zeros((n_classes or int(labels.max()) + 1, rows.shape[1]))
    for block in row_blocks(rows):
        count = len(labels[block])
        members = csc_array((np.ones(count), labels[block], np.arange(count + 1)), (len(sums), count))
        sums += dense(members @ rows[block])
    return sums


def class_averages(rows: Floats, labels: Ints) -> Floats:
    """The mean row of each class. Every class from 0 to the largest label has a row."""
    return np.asarray(class_sums(rows, labels) / np.bincount(labels)[:, None], dtype=rows.dtype)


def standardised(scores: Floats) -> Floats:
    """Class scores, with mean 0 in each row and mean square 1 over all rows."""
    centred = scores - scores.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.sqrt(np.square(centred).mean() + 1e-12))


def discriminant(rows: Floats, means: Floats, within: Floats, counts: Floats | Ints) -> Floats:
    """Returns the logits of Fisher's linear discriminant for centred rows, with a slight ridge."""
    shares = counts / counts.sum()
    means = means - shares @ means
    ridge = 0.02 * (np.diag(within) + shares @ means**2) + 1e-6
    weight = np.linalg.lstsq(within + np.diag(ridge), means.T)[0]
    return np.asarray(rows @ weight - (means.T * weight).sum(axis=0) / 2 + np.log(shares))
