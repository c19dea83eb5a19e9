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


def blend_weights(opinions: list[Opinion], truth: Ints, row_weights: Floats, shares: list[float]) -> Floats:
    """`shares` say how much of the blend each opinion after the first may take on little evidence."""
    sizes = np.array([_centred(opinion.logits).std() + 1e-6 for opinion in opinions])
    usual = np.eye(len(opinions))[0]
    if not len(truth):
        return np.asarray(USUAL_SCALE * usual / sizes)
    scores = (
        np.array([_centred(opinion.held_out) for opinion in opinions], dtype=np.float64)
        / sizes[:, None, None]
    )
    firmness = np.array([0, *(share**-2 for share in shares)])
    at_truth = np.arange(len(truth)), truth

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_shares = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        errors = np.exp(log_shares)
        errors[at_truth] -= 1
        scale = weights.sum()
        stretch, mixture = np.log(scale / USUAL_SCALE) / SCALE_SPREAD, weights / scale
        pull = firmness * mixture
        value = -row_weights @ log_shares[at_truth] + (stretch**2 + pull @ mixture) / 2
        gradient = np.tensordot(scores, errors * row_weights[:, None], 2)
        return float(value), gradient + (stretch / SCALE_SPREAD + pull - pull @ mixture) / scale

    bounds = [(1e-3, None)] + [(0, None)] * (len(opinions) - 1)
    return np.asarray(minimize(loss, USUAL_SCALE * usual, jac=True, bounds=bounds).x / sizes)


def _centred(logits: Floats) -> Floats:
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))
