"""The model for new rows. They have no place in the graph, so it learns from the rows themselves."""

import numpy as np
from scipy.special import log_softmax

from fedcwan.common.arrays import Floats, softmax
from fedcwan.server.forest import Forest
from fedcwan.server.model import Layer, Model
from fedcwan.server.target import Target
from fedcwan.server.teacher.teacher import Lesson
from fedcwan.server.training import SharedNetworks

RIDGE = 0.2
LEAST_SPARE_ROWS = 10


def distil(target: Target, lesson: Lesson, networks: SharedNetworks) -> Model:
    """The target's transformer, with a last layer and a linear shortcut fitted to the propagated logits."""
    preparation, (embeddings, _) = target.preparation, networks.embed(target.rows)
    scale = float(np.linalg.norm(target.projected)) / np.sqrt(len(target.rows)) + 1e-12
    design = np.hstack([embeddings, target.projected / scale]).astype(np.float64)
    middle, offset = design.mean(axis=0), lesson.propagated.mean(axis=0)
    design -= middle
    inverse = np.linalg.inv(design.T @ design + RIDGE * np.eye(len(middle)))
    solution = inverse @ (design.T @ (lesson.propagated - offset))
    heat = _heat(design[target.spare], inverse, solution, offset, lesson.propagated[target.spare])
    on_embedding, on_projected = np.split(heat * solution, [embeddings.shape[1]])
    weight = preparation.axes @ (on_projected / scale)
    bias = -(preparation.centre @ weight)
    forest = None
    for share, expert in lesson.experts:
        if isinstance(expert, Forest):
            forest = expert.scaled(share)
        else:
            weight, bias = weight + share * expert.weight, bias + share * expert.bias
    first, second = networks.transformer
    layers = (
        Layer(*first.arrays(), "leaky"),
        Layer(*second.arrays(), "leaky_unit"),
        Layer(on_embedding, heat * (offset - middle @ solution), "linear"),
    )
    shortcut = Layer(weight, bias, "linear")
    return Model(target.data.layout, target.study.classes, preparation, layers, shortcut, forest)


def _heat(spare: Floats, inverse: Floats, solution: Floats, offset: Floats, goals: Floats) -> float:
    """Regression draws a new row's logits together. This factor undoes that, judged on the spare rows."""
    if len(spare) < LEAST_SPARE_ROWS:
        return 1.0
    leverage = ((spare @ inverse) * spare).sum(axis=1, keepdims=True)
    left_out = offset + (spare @ solution - leverage * (goals - offset)) / (1 - leverage)
    heats = np.geomspace(0.7, 3, 16)
    return float(
        heats[np.argmax([np.vdot(softmax(goals), log_softmax(heat * left_out, axis=1)) for heat in heats])]
    )
