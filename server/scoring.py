"""Scores probabilities against true classes."""

import numpy as np
from scipy.stats import rankdata

from fedcwan.common.arrays import Floats, Ints
from fedcwan.server.audit import Scores


def score(probabilities: Floats, truth: Ints) -> Scores:
    """`truth` indexes the columns; a class that has no column is any index past them, and never right."""
    right = probabilities.argmax(axis=1) == truth
    present = np.unique(truth)
    areas = [
        _area_under_roc(probabilities[:, label], truth == label)
        for label in present
        if len(present) > 1 and label < probabilities.shape[1]
    ]
    return Scores(
        accuracy=100 * float(right.mean()),
        balanced_accuracy=100 * float(np.mean([right[truth == label].mean() for label in present])),
        auroc=100 * float(np.mean(areas)) if areas else None,
    )


def _area_under_roc(scores: Floats, is_member: np.ndarray) -> float:
    members = int(is_member.sum())
    wins = rankdata(scores)[is_member].sum() - members * (members + 1) / 2
    return float(wins / (members * (len(scores) - members)))


def calibration_error(probabilities: Floats, truth: Ints, bins: int = 10) -> float:
    """Expected calibration error of the top class, in bins of equal width."""
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == truth) - confidence
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, gaps)).sum() / len(truth))


def log_loss(probabilities: Floats, truth: Ints) -> float:
    """In nats. A true class that was ruled out costs as much as one given a millionth."""
    return -float(np.log(probabilities[np.arange(len(truth)), truth].clip(1e-6)).mean())
