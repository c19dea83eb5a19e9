"""Links each of the target's rows to its nearest neighbours."""

import numpy as np
from scipy import sparse

from fedcwan.common.arrays import Floats, Matrix

# Bounds the memory, and changes no result.
CHUNK_ROWS = 1024
# Links that tie with the last one still count.
LEAST_LEAD = 1e-3


def neighbour_graph(rows: Floats, neighbours: int, hub_discount: float) -> Matrix:
    """Symmetric and normalised, for rows of unit length.

    The link to the k-th neighbour weighs its lead over the last neighbour, divided by the root of k.
    """
    count = len(rows)
    links, candidates = min(neighbours, count - 1), min(2 * neighbours, count - 1)
    places = np.empty((count, candidates), dtype=np.intp)
    cosines = np.empty((count, candidates), dtype=np.float32)
    for start in range(0, count, CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        block = rows[chunk] @ rows.T
        np.fill_diagonal(block[:, start:], -np.inf)
        places[chunk] = np.argpartition(block, -candidates, axis=1)[:, -candidates:]
        cosines[chunk] = np.take_along_axis(block, places[chunk], axis=1)
    distances = hub_discount * cosines.mean(axis=1)[places] - cosines
    nearest = np.argsort(distances, axis=1)[:, :links]
    ends, distances = (np.take_along_axis(each, nearest, axis=1) for each in (places, distances))
    leads = distances[:, -1:] - distances + LEAST_LEAD
    strengths = (leads / np.sqrt(np.arange(1, links + 1, dtype=np.float32))).ravel()
    directed = sparse.csr_array((strengths, ends.ravel(), links * np.arange(count + 1)), (count, count))
    graph = directed + directed.T
    scale = 1 / np.sqrt(graph.sum(axis=1))
    graph.data *= np.repeat(scale, np.diff(graph.indptr)) * scale[graph.indices]
    return graph
