"""How far a target's classes stand apart, judged without labels."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from fedcwan.common.arrays import Floats, Ints, Matrix, softmax

ITERATIONS = 12


def separation(probabilities: Floats) -> float:
    """Returns (mean top probability - largest share) / (1 - largest share)."""
    largest = probabilities.mean(axis=0).max()
    return float((probabilities.max(axis=1).mean() - largest) / max(1 - largest, 1e-12))


def neighbour_agreement(graph: Matrix, predictions: Ints) -> float:
    """Returns Cohen's kappa between the predictions at the two ends of the graph's links."""
    links, chance = graph.tocoo(), np.square(np.bincount(predictions) / len(predictions)).sum()
    agreement = (predictions[links.row] == predictions[links.col]) @ links.data / max(links.data.sum(), 1e-12)
    return float((agreement - chance) / max(1 - chance, 1e-12))


def clusters(logits: Floats, starts: Sequence[Floats]) -> Floats:
    """Returns the rows' memberships in the likeliest Gaussian mixture on the logits, with one covariance.

    EM starts from each of the memberships in `starts`, whose classes the components keep.
    """
    points = (logits - logits.mean(axis=0))[:, :-1]
    total = points.T @ points / len(points)
    floor = 1e-3 * (np.trace(total) / len(total) + 1e-12) * np.eye(len(total))

    def improved(memberships: Floats) -> tuple[float, Floats]:
        for _ in range(ITERATIONS):
            shares = memberships.mean(axis=0) + 1e-12
            means = memberships.T @ points / (len(points) * shares[:, None])
            precision = np.linalg.inv(total - (means.T * shares) @ means + floor)
            logs = (
                points @ precision @ means.T - ((means @ precision) * means).sum(axis=1) / 2 + np.log(shares)
            )
            memberships = softmax(logs)
        size = np.linalg.slogdet(precision)[1] - np.vdot(precision, total)
        return float(logsumexp(logs, axis=1).mean() + size / 2), memberships

    return max(map(improved, starts), key=lambda fit: fit[0])[1]
