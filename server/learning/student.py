"""The model for new rows. They have no place in the graph, so a regression stands in for the propagation."""

from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import Floats, are_seldom_used, log_softmax, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.forest import Forest
from fedcwan.server.learning.shares import ABSENT, intercepts_for
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Lesson
from fedcwan.server.model import Bridged, Layer, Linear, Model


def distil(target: Target, lesson: Lesson) -> Model:
    """Returns the lesson's posterior and experts, and a regression on its propagated logits.

    Principal axes are multiplied out, and no network is kept: with more columns than rows, either would
    span the very rows.
    """
    preparation, (weight, bias, _) = target.preparation, lesson.linear
    # The weights of features that only a few rows use would list those rows' words. Others stand in for them.
    is_kept = ~are_seldom_used(target.encoded, 0 if target.is_table else DEFAULTS.min_rows)[:, None]
    design, bridged = lesson.advice.design(target.codes), None
    lost = 0 * design if is_kept.all() else target.codes_from(~is_kept)
    if lesson.propagated is not None or lost.any():
        goals = lost @ weight + (0 if lesson.propagated is None else lesson.propagated)
        solution, intercepts = _imitate(design - lost, target, goals, lesson.logits)
        weight, bias = weight + solution, bias + intercepts
    if (lift := lesson.advice.lift) is not None:
        weight, mixing = np.split(weight, [target.codes.shape[1]])
        weight, on_units, units = weight + lift.on_codes @ mixing, lift.on_units @ mixing, lift.units
        bridged = Bridged(units.ranks, units.compact, Layer(on_units, -units.centre @ on_units, "linear"))
    weight, bias, _ = own = target.unscaled(Layer(weight, bias, "linear"))
    forest, on_encoded = None, list[tuple[Floats, Floats]]()
    if target.coding is None:
        assert preparation.axes is not None and preparation.centre is not None
        weight = preparation.axes @ weight * is_kept
        on_encoded.append((weight, bias - preparation.centre @ weight))
    for share, expert in lesson.experts:
        if isinstance(expert, Forest):
            forest = expert.scaled(share)
        else:
            on_encoded.append((share * expert.weight * is_kept, share * expert.bias))
    sums = [np.sum(parts, axis=0) for parts in zip(*on_encoded, strict=True)]
    shortcut = Layer(sums[0], sums[1], "linear") if sums else None
    linear = None if target.coding is None else Linear(target.coding, own)
    encoding = replace(preparation, centre=None, axes=None)
    return Model(target.data.layout, target.study.classes, encoding, (), shortcut, forest, linear, bridged)


def _imitate(design: Floats, target: Target, propagated: Floats, logits: Floats) -> tuple[Floats, Floats]:
    """Returns the coefficients and intercepts of a ridge regression of the `propagated` part of `logits`."""
    middle, offset = design.mean(axis=0), propagated.mean(axis=0)
    design, goals = design - middle, propagated - offset
    inverse = np.linalg.inv(design.T @ design + DEFAULTS.blend.student_ridge * np.eye(len(middle)))
    solution = inverse @ (design.T @ goals)
    # A row that is left out of the regression stands in for a new one.
    leverage = (((design @ inverse) * design).sum(axis=1, keepdims=True) + 1 / len(design)).clip(max=0.999)
    left_out = (design @ solution - leverage * goals) / (1 - leverage)
    # Regression draws a new row's logits together, which this factor undoes.
    factors = np.geomspace(0.5, 8, 29)
    fits = [np.vdot(softmax(propagated), log_softmax(offset + factor * left_out)) for factor in factors]
    factor = factors[np.argmax(fits)] if len(design) >= DEFAULTS.vetting.few_rows else 1.0
    # The rows keep the class shares that the lesson gave them. A table's own rows are labelled by the model.
    fitted = factor * (design @ solution if target.is_table else left_out)
    intercepts = intercepts_for(logits - propagated + fitted, softmax(logits).mean(axis=0).clip(ABSENT))
    return factor * solution, intercepts - factor * middle @ solution
