"""Links each of the target's rows to its nearest neighbours."""

import numpy as np
from scipy import sparse

from fedcwan.common.arrays import Floats, Matrix

CHUNK_ROWS = 1024


def neighbour_graph(rows: Floats, n_classes: int) -> Matrix:
    """Symmetric and normalised, for rows of unit length."""
    count = len(rows)
    # Fewer neighbours where classes are small, or most links would cross between classes.
    links = min(int(np.clip(0.8 * count / n_classes, 4, 16)), count - 1)
    candidates = min(2 * links + 8, count - 1)
    places = np.empty((count, candidates), dtype=np.intp)
    cosines = np.empty((count, candidates), dtype=np.float32)
    for start in range(0, count, CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        block = rows[chunk] @ rows.T
        np.fill_diagonal(block[:, start:], -2)
        places[chunk] = np.argpartition(block, -candidates, axis=1)[:, -candidates:]
        cosines[chunk] = np.take_along_axis(block, places[chunk], axis=1)
    # A hub is near to everything, so being near to it says less.
    crowding = np.sort(cosines, axis=1)[:, -10:].mean(axis=1)
    order = np.argsort(crowding[places] / 2 - cosines, axis=1, kind="stable")[:, :links]
    strengths = np.maximum(np.take_along_axis(cosines, order, axis=1), 1e-3) ** 2 / np.sqrt(
        1 + np.arange(links)
    )
    ends = np.take_along_axis(places, order, axis=1)
    directed = sparse.csr_array(
        (strengths.ravel(), ends.ravel(), links * np.arange(count + 1)), (count, count)
    )
    # A link that both rows choose counts most.
    graph = 0.3 * directed.maximum(directed.T) + 0.7 * directed.minimum(directed.T)
    scale = 1 / np.sqrt(graph.sum(axis=1) + 1e-12)
    return sparse.csr_array(graph * scale[:, None] * scale, dtype=np.float32)
