"""Array types, and the few operations on rows that every part needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
# A dense array or a SciPy CSR array.
Matrix: TypeAlias = Any

UNLABELLED = -1


def unit_rows(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i->...", rows, rows))[..., None]
    scaled: Floats = rows / np.maximum(lengths, 1e-12)
    return scaled


def softmax(scores: Floats) -> Floats:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares


def one_hot(labels: Ints, n_classes: int) -> Floats:
    """An unlabelled row is all zeros."""
    return np.asarray(labels[:, None] == np.arange(n_classes), dtype=np.float32)
