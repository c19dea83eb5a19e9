"""Weighs several opinions, and sets their temperature, by how they do on labels that they did not see."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fedcwan.common.arrays import Floats, Ints

# With no evidence the first opinion stands alone, at this scale. The spreads say how firmly that is believed.
USUAL_SCALE = 1.3
SCALE_SPREAD = 0.6
MIXTURE_SPREAD = 0.25


class Opinion(NamedTuple):
    # Of all rows, given all labels.
    logits: Floats
    # Of the checked rows, each given the labels outside its fold.
    held_out: Floats


def blend_weights(opinions: list[Opinion], truth: Ints, row_weights: Floats) -> Floats:
    sizes = np.array([_centred(opinion.logits).std() + 1e-6 for opinion in opinions])
    usual = np.eye(len(opinions))[0]
    if not len(truth):
        return np.asarray(USUAL_SCALE * usual / sizes)
    scores = (
        np.array([_centred(opinion.held_out) for opinion in opinions], dtype=np.float64)
        / sizes[:, None, None]
    )
    at_truth = np.arange(len(truth)), truth

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_shares = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        errors = np.exp(log_shares)
        errors[at_truth] -= 1
        scale = weights.sum()
        stretch, mixture = (
            np.log(scale / USUAL_SCALE) / SCALE_SPREAD,
            (weights / scale - usual) / MIXTURE_SPREAD,
        )
        value = -row_weights @ log_shares[at_truth] + stretch**2 / 2 + mixture @ mixture / 4
        gradient = np.tensordot(scores, errors * row_weights[:, None], 2) + stretch / SCALE_SPREAD / scale
        return float(value), gradient + (mixture - mixture @ weights / scale) / (2 * MIXTURE_SPREAD * scale)

    bounds = [(1e-3, None)] + [(0, None)] * (len(opinions) - 1)
    return np.asarray(minimize(loss, USUAL_SCALE * usual, jac=True, bounds=bounds).x / sizes)


def _centred(logits: Floats) -> Floats:
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))
