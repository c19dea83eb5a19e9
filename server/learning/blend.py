"""Stacks several classifiers' logits, and sets their temperature, by labels that they did not see."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fedcwan.common.arrays import Floats, Ints, log_softmax
from fedcwan.common.defaults import DEFAULTS

BLEND = DEFAULTS.blend
TINY = 1e-6


class Opinion(NamedTuple):
    # Of all rows, given all labels.
    logits: Floats
    # Of the checked rows, each given the labels outside its fold.
    held_out: Floats
    is_graph: bool = False


def fit_blend(
    opinions: list[Opinion], usual: Floats, truth: Ints, row_weights: Floats, *, free_offsets: bool
) -> Floats:
    """Returns each opinion's weight, at the mode of a posterior that starts from the `usual` weights.

    The prior is log-normal on the logits' spread and Dirichlet on the opinions' shares of it. With
    `free_offsets`, no opinion gains or loses by its class shares.
    """
    count, sizes = len(opinions), np.array([spread_of(opinion.logits) for opinion in opinions])
    if not len(truth):
        return usual
    scores = np.array([opinion.held_out for opinion in opinions]) / sizes[:, None, None]
    usual_scale = float(usual @ sizes)
    pulls, at_truth = BLEND.prior_labels * usual * sizes / usual_scale, (np.arange(len(truth)), truth)

    def loss(values: Floats) -> tuple[float, Floats]:
        weights, offsets = values[:count], values[count:]
        logs = log_softmax(np.tensordot(weights, scores, 1) + free_offsets * offsets)
        errors = np.exp(logs)
        errors[at_truth] -= 1
        errors *= row_weights[:, None]
        scale = weights.sum()
        stretch = np.log(scale / usual_scale) / BLEND.scale_spread
        penalty = (stretch**2 + offsets @ offsets) / 2 - pulls @ np.log(weights / scale)
        slopes = np.tensordot(scores, errors, 2) + (stretch / BLEND.scale_spread + pulls.sum()) / scale
        slopes = np.concatenate([slopes - pulls / weights, free_offsets * errors.sum(axis=0) + offsets])
        return float(penalty - row_weights @ logs[at_truth]), slopes

    start = np.pad(np.maximum(usual * sizes, TINY), (0, scores.shape[2]))
    bounds = [(TINY, None)] * count + [(None, None)] * scores.shape[2]
    weights = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x[:count]
    weights[weights < BLEND.least_share * weights.sum()] = 0
    # An opinion that nothing joins is calibrated already, unless it is the graph's.
    if np.count_nonzero(weights) == np.count_nonzero(usual) == 1 and weights[0] and not opinions[0].is_graph:
        return usual
    return np.asarray(weights / sizes)


def spread_of(logits: Floats) -> float:
    """Returns how much the logits differ between rows. A class that is out of the running adds nothing."""
    centred = logits - logits.mean(axis=0)
    return float((centred - centred.mean(axis=1, keepdims=True)).std()) + TINY
