"""Weighs several opinions, and sets their temperature, by how they do on labels that they did not see."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fedcwan.common.arrays import Floats, Ints

# With no evidence the first opinion stands alone, at this scale. The spread says how firmly that holds.
USUAL_SCALE = 1.3
SCALE_SPREAD = 0.6


class Opinion(NamedTuple):
    # Of all rows, given all labels.
    logits: Floats
    # Of the checked rows, each given the labels outside its fold.
    held_out: Floats


def fit_blend(
    opinions: list[Opinion], truth: Ints, row_weights: Floats, shares: list[float], offset_spread: float
) -> tuple[Floats, Floats]:
    """A weight for each opinion, and an offset for each class.

    `shares` say how much of the blend each opinion after the first may take on little evidence, and
    `offset_spread` how large an offset may be.
    """
    count = len(opinions)
    sizes = np.array([spread_of(opinion.logits) for opinion in opinions])
    scores = np.array([_centred(opinion.held_out) for opinion in opinions]) / sizes[:, None, None]
    firmness = np.array([0, *(share**-2 for share in shares)])
    at_truth = np.arange(len(truth)), truth

    def loss(values: Floats) -> tuple[float, Floats]:
        weights, offsets = values[:count], values[count:]
        log_shares = log_softmax(np.tensordot(weights, scores, 1) + offset_spread * offsets, axis=1)
        errors = np.exp(log_shares)
        errors[at_truth] -= 1
        errors *= row_weights[:, None]
        scale = weights.sum()
        stretch, mixture = np.log(scale / USUAL_SCALE) / SCALE_SPREAD, weights / scale
        pull = firmness * mixture
        value = -row_weights @ log_shares[at_truth] + (stretch**2 + pull @ mixture + offsets @ offsets) / 2
        slopes = np.tensordot(scores, errors, 2) + (stretch / SCALE_SPREAD + pull - pull @ mixture) / scale
        return float(value), np.concatenate([slopes, offset_spread * errors.sum(axis=0) + offsets])

    values = USUAL_SCALE * np.eye(1, count + scores.shape[2])[0]
    if len(truth):
        bounds = [(1e-3, None)] + [(0, None)] * (count - 1) + [(None, None)] * scores.shape[2]
        values = minimize(loss, values, jac=True, bounds=bounds).x
    return values[:count] / sizes, offset_spread * values[count:]


def spread_of(logits: Floats) -> float:
    """How much the scores differ between rows. A class that is out of the running adds nothing."""
    return float(_centred(logits - logits.mean(axis=0)).std()) + 1e-6


def _centred(logits: Floats) -> Floats:
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))
