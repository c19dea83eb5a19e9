"""How far a target's classes stand apart, judged without labels. Both figures run from 0 to 1."""

import numpy as np

from fedcwan.common.arrays import Floats, Ints, Matrix


def separation(probabilities: Floats) -> float:
    """Returns (mean top probability - largest share) / (1 - largest share)."""
    largest = probabilities.mean(axis=0).max()
    return float((probabilities.max(axis=1).mean() - largest) / max(1 - largest, 1e-12))


def neighbour_agreement(graph: Matrix, predictions: Ints) -> float:
    """Returns Cohen's kappa between the predictions at the two ends of the graph's links."""
    links, chance = graph.tocoo(), np.square(np.bincount(predictions) / len(predictions)).sum()
    agreement = (predictions[links.row] == predictions[links.col]) @ links.data / max(links.data.sum(), 1e-12)
    return float((agreement - chance) / max(1 - chance, 1e-12))
