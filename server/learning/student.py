"""The model for new rows. They have no place in the graph, so a regression stands in for the propagation."""

import numpy as np

from fedcwan.common.arrays import Floats, log_softmax, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.forest import Forest
from fedcwan.server.learning.shares import ABSENT, intercepts_for
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Lesson
from fedcwan.server.model import Layer, Linear, Model
from fedcwan.server.training import SharedNetworks


def distil(target: Target, lesson: Lesson, networks: SharedNetworks) -> Model:
    """Returns the lesson's posterior and experts, and a regression on its propagated logits.

    A table's regression takes its codes, and so stays linear. That of features also takes the embeddings.
    """
    preparation, (weight, bias, _) = target.preparation, lesson.linear
    layers: tuple[Layer, ...] = ()
    if lesson.propagated is not None:
        design = target.codes if target.is_table else np.hstack([target.codes, networks.embed(target.rows)])
        solution, intercepts = _imitate(design, target, lesson.propagated, lesson.logits)
        weight, bias = weight + solution[: len(weight)], bias + intercepts
        if not target.is_table:
            first, second = networks.transformer
            last = Layer(solution[len(weight) :], 0 * bias, "linear")
            layers = (Layer(*first.arrays(), "leaky"), Layer(*second.arrays(), "leaky_unit"), last)
    weight, bias, _ = own = target.unscaled(Layer(weight, bias, "linear"))
    forest, on_encoded = None, list[tuple[Floats, Floats]]()
    if target.coding is None:
        assert preparation.axes is not None and preparation.centre is not None
        weight = preparation.axes @ weight
        on_encoded.append((weight, bias - preparation.centre @ weight))
    for share, expert in lesson.experts:
        if isinstance(expert, Forest):
            forest = expert.scaled(share)
        else:
            on_encoded.append((share * expert.weight, share * expert.bias))
    sums = [np.sum(parts, axis=0) for parts in zip(*on_encoded, strict=True)]
    shortcut = Layer(sums[0], sums[1], "linear") if sums else None
    linear = None if target.coding is None else Linear(target.coding, own)
    return Model(target.data.layout, target.study.classes, preparation, layers, shortcut, forest, linear)


def _imitate(design: Floats, target: Target, propagated: Floats, logits: Floats) -> tuple[Floats, Floats]:
    """Returns the coefficients and intercepts of a ridge regression of the `propagated` part of `logits`."""
    middle, offset, spare = design.mean(axis=0), propagated.mean(axis=0), target.spare
    design = design - middle
    inverse = np.linalg.inv(design.T @ design + DEFAULTS.blend.student_ridge * np.eye(len(middle)))
    solution = inverse @ (design.T @ (propagated - offset))
    solution *= _sharpening(design[spare], inverse, solution, offset, propagated[spare])
    # The rows keep the class shares that the lesson gave them.
    shares = softmax(logits).mean(axis=0).clip(ABSENT)
    return solution, intercepts_for(logits - propagated + design @ solution, shares) - middle @ solution


def _sharpening(spare: Floats, inverse: Floats, solution: Floats, offset: Floats, goals: Floats) -> float:
    """Regression draws a new row's logits together. Returns the factor that undoes that on the spare rows."""
    if len(spare) < 2 * DEFAULTS.min_rows:
        return 1.0
    leverage = ((spare @ inverse) * spare).sum(axis=1, keepdims=True)
    left_out = (spare @ solution - leverage * (goals - offset)) / (1 - leverage)
    factors = np.geomspace(0.5, 4, 22)
    fits = [np.vdot(softmax(goals), log_softmax(offset + factor * left_out)) for factor in factors]
    return float(factors[np.argmax(fits)])
