"""What a summary says by itself: whether it can be true, and how well the site can predict its own labels."""

import numpy as np

from fedcwan.common.arrays import Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import AnySummary, NoisySummary, UnitStatistics
from fedcwan.server.learning.noise import shown_classes

# A code's variance is about 1 at most.
MOST_VARIANCE = 4.0


def skill_of(summary: AnySummary) -> tuple[float, float]:
    """Returns the balanced recall corrected for chance, and the same in standard errors of random labels.

    A private site has no recall, and gives the part of its classes' differences that is not chance.
    """
    if isinstance(summary, NoisySummary):
        return summary.skill, summary.skill_score if summary.skill else 0.0
    if (count := len(summary.classes)) < 2:
        return 0.0, 0.0
    chance = 1 / count
    excess = float(summary.recall.mean()) - chance
    error = float(np.sqrt(chance * (1 - chance) * (1 / summary.row_counts).sum())) / count
    return excess / (1 - chance), excess / error


def recognised_classes(summary: AnySummary) -> Ints:
    """Returns the classes whose recall is significantly above chance."""
    if isinstance(summary, NoisySummary):
        return np.asarray(summary.classes[shown_classes(summary)])
    chance = 1 / len(summary.classes)
    scores = (summary.recall - chance) / np.sqrt(chance * (1 - chance) / summary.row_counts)
    return np.asarray(summary.classes[scores > DEFAULTS.vetting.significant_score])


def is_plausible(summary: AnySummary) -> bool:
    """Returns whether the figures are ones that some rows could have. With noise, any means are."""
    if isinstance(summary, NoisySummary):
        return is_covariance(summary.similarity)
    shares = summary.row_counts / summary.row_counts.sum(dtype=float)
    variances = shares @ np.square(summary.code_means, dtype=float)
    if summary.covariance.size:
        variances += np.diag(summary.covariance)
    matrices = summary.similarity, summary.covariance
    return bool((variances < MOST_VARIANCE).all()) and all(map(is_covariance, matrices))


def are_plausible(reply: UnitStatistics) -> bool:
    """Returns whether exact figures are ones that units between 0 and 1 could have."""
    if not reply.unit_covariance.size:
        return True
    return bool((np.abs(reply.unit_means - 0.5) < 1).all()) and is_covariance(reply.unit_covariance, 1e-6)


def is_covariance(matrix: np.ndarray, tolerance: float = 1e-3) -> bool:
    is_symmetric = np.allclose(matrix, matrix.T, atol=1e-4)
    return is_symmetric and bool(np.linalg.eigvalsh(matrix.astype(float)).min(initial=0) > -tolerance)
