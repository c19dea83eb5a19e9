"""Fits the propagation's weights, with and without each data set, and switches each mechanism off."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.defaults import DEFAULTS, PropagationWeights
from fedcwan.common.errors import InputError
from fedcwan.server.learning.propagation import Propagation
from fedcwan.simulations.bench.experiments._draws import (
    SETTINGS,
    Draw,
    draws_of,
    generated_tables,
    read_folder,
    real_tables,
)
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Table

DATA_SETS = ("office31", "office_caltech10", "reuters")
FITTING_SEED, SCORING_SEED = 11, 12
# Where the search starts, in the order that it goes.
START: dict[str, float] = {
    "neighbour_weight": 2.0,
    "refit_weight": 2.0,
    "size_weight": 2.0,
    "first_weight": 2.0,
    "evidence_weight": 0.5,
    "refit_decay": 0.5,
    "prior_weight": 10.0,
    "similarity_labels": 20.0,
    "kernel_ridge": 0.1,
    "passes": 3,
    "stretch": 1.0,
    "whitening": 1.0,
    "hub_discount": 1.0,
    "neighbours": 15,
    "smoothing_steps": 2,
}
# Changing one of these needs new graphs.
LABEL_FREE = tuple(START)[tuple(START).index("stretch") :]
# The step of each sweep, as a factor, and the points of accuracy that a step must gain.
FACTORS = (2.0, 1.4)
LEAST_GAIN = 0.01
# In the search, a row that is right or wrong by less than this share of the mean margin counts in part.
SOFTNESS = 0.15
# Beside a real site with its own class sizes, what a thinned or a generated target counts in the search.
THINNED, GENERATED = 0.5, 0.25
ABLATIONS: dict[str, dict[str, float]] = {
    "nothing": {},
    "hub discount": {"hub_discount": 0},
    "stretch": {"stretch": 0},
    "whitening": {"whitening": 0},
    "smoothing": {"smoothing_steps": 0},
    "class similarities": {"similarity_labels": 0},
    "prior, beside labels": {"prior_weight": 0},
    "class sizes": {"size_weight": 0},
    "passes": {"passes": 0},
    "evidence in the passes": {"evidence_weight": 0},
    "neighbours in the passes": {"neighbour_weight": 0},
    "refit": {"refit_weight": 0},
    "refit's decay": {"refit_decay": 1},
}


def hard_accuracy(logits: Floats, truth: Ints) -> float:
    return float(100 * np.mean(logits.argmax(axis=1) == truth))


def soft_accuracy(logits: Floats, truth: Ints) -> float:
    """Like the accuracy, it ignores the logits' scale, but it does not jump when a row changes sides."""
    second, first = np.sort(logits, axis=1)[:, -2:].T
    own = logits[np.arange(len(truth)), truth]
    margins = own - np.where(own == first, second, first)
    return float(50 + 50 * np.tanh(margins / (SOFTNESS * np.mean(first - second))).mean())


class Scorer:
    """Scores weights on some draws, and keeps the last graphs."""

    def __init__(self, draws: Sequence[Draw]) -> None:
        self._draws = draws
        self._propagations: list[Propagation] = []

    def objective(self, weights: PropagationWeights) -> float:
        """The targets' mean soft accuracy, whatever their numbers of rows."""
        worth = [
            (THINNED if draw.is_skewed else 1) * (GENERATED if draw.prior is None else 1)
            for draw in self._draws
        ]
        return float(np.average(_means(self._scores(weights, soft_accuracy)), weights=worth))

    def accuracy(self, weights: PropagationWeights) -> float:
        """The mean over the targets."""
        return float(_means(self._scores(weights, hard_accuracy)).mean())

    def by_setting(self, weights: PropagationWeights) -> list[float]:
        """Of all settings, of the first setting's whole and thinned targets, and of each other setting."""
        scores = self._scores(weights, hard_accuracy)
        is_skewed = np.array([draw.is_skewed for draw in self._draws])
        columns = _means(scores), scores[~is_skewed, 0], scores[is_skewed, 0], *scores.T[1:]
        return [float(column.mean()) for column in columns]

    def _scores(self, weights: PropagationWeights, measure: Callable[[Floats, Ints], float]) -> Floats:
        """By target and setting, on the unlabelled rows. NaN where a target lacks the setting."""
        scores = np.full((len(self._draws), len(SETTINGS)), np.nan)
        for own, draw, propagation in zip(scores, self._draws, self._prepared(weights), strict=True):
            propagation.weights = weights
            for setting, labels in draw.labels:
                classes = np.isin(np.arange(draw.n_classes), labels) | setting.has_prior
                logits = propagation.logits(labels, classes, *draw.advice(setting))
                score, at = measure(logits[labels < 0], draw.truth[labels < 0]), SETTINGS.index(setting)
                own[at] = np.nansum([own[at], score / setting.draws])
        return scores

    def _prepared(self, weights: PropagationWeights) -> list[Propagation]:
        if not self._propagations or any(
            getattr(weights, name) != getattr(self._propagations[0].weights, name) for name in LABEL_FREE
        ):
            self._propagations = [
                Propagation(
                    draw.rows, np.max([labels for _, labels in draw.labels], axis=0), draw.n_classes, weights
                )
                for draw in self._draws
            ]
        return self._propagations


def _means(scores: Floats) -> Floats:
    """Each target's mean over all its draws of labels."""
    draws = np.isfinite(scores) * [setting.draws for setting in SETTINGS]
    return np.asarray(np.average(np.nan_to_num(scores), axis=1, weights=draws))


def changed(weights: PropagationWeights, values: dict[str, float]) -> PropagationWeights:
    return replace(weights, **values)  # type: ignore[arg-type]


def fit(draws: Sequence[Draw]) -> PropagationWeights:
    """Coordinate search: each weight in turn is multiplied or divided for as long as that pays."""
    scorer, weights = Scorer(draws), changed(DEFAULTS.propagation, START)
    best = scorer.objective(weights)
    tried = {weights}
    for factor in FACTORS:
        for name in START:
            for step in (factor, 1 / factor):
                while (
                    trial := changed(weights, {name: _stepped(getattr(weights, name), step)})
                ) not in tried:
                    tried.add(trial)
                    if (score := scorer.objective(trial)) > best + LEAST_GAIN:
                        weights, best = trial, score
    return weights


def _stepped(value: float, factor: float) -> float:
    """To two digits. A count stays a count, and at least 1."""
    return max(round(value * factor), 1) if isinstance(value, int) else float(f"{value * factor:.2g}")


def run(bench: Bench) -> list[Table]:
    sites = {name: read_folder(bench.data / name) for name in DATA_SETS if bench.wants(name)}
    if len(sites) < 2 or min(map(len, sites.values())) < 2:
        raise InputError(
            f"This needs two or more of the folders {', '.join(DATA_SETS)} in {bench.data}, each with the "
            ".npz files of two or more domains. Choose among them with --task."
        )
    fitting = {name: draws_of(own, FITTING_SEED) for name, own in sites.items()}
    # The same weights serve tables, so every fit sees some.
    tables = generated_tables(FITTING_SEED)
    fits: dict[str | None, PropagationWeights] = {}
    for left_out in (None, *sites):
        bench.progress("Fits", len(fits), len(sites) + 1)
        draws = [draw for name, own in fitting.items() if name != left_out for draw in own]
        fits[left_out] = fit(draws + tables)
    bench.progress("Fits", len(fits), len(fits))
    scoring = {name: draws_of(own, SCORING_SEED) for name, own in sites.items()}
    return [_weights(fits), _left_out(fits, scoring), _ablation(fits[None], scoring)]


def _weights(fits: dict[str | None, PropagationWeights]) -> Table:
    columns = [START, asdict(DEFAULTS.propagation), *map(asdict, fits.values())]
    header = [
        "Weight",
        "Start",
        "Default",
        *(f"Without {name}" if name else "Fitted on all" for name in fits),
    ]
    return Table("The weights", header, [[name, *(f"{own[name]:g}" for own in columns)] for name in START])


def _left_out(fits: dict[str | None, PropagationWeights], scoring: dict[str, list[Draw]]) -> Table:
    start = changed(DEFAULTS.propagation, START)
    rows: list[list[Cell]] = [
        [name, *map(Scorer(draws).accuracy, (start, fits[name], fits[None], DEFAULTS.propagation))]
        for name, draws in scoring.items()
    ]
    return Table(
        "Accuracy on each data set",
        ["Data set", "At the start", "Fitted without it", "Fitted with it", "Default"],
        rows,
        ["The mean over targets and settings, on draws that no fit saw."],
        decimals=2,
    )


def _ablation(weights: PropagationWeights, scoring: dict[str, list[Draw]]) -> Table:
    features = Scorer([draw for draws in scoring.values() for draw in draws])
    tables = Scorer(real_tables(SCORING_SEED))
    rows: list[list[Cell]] = [
        [name, *features.by_setting(changed(weights, off)), tables.accuracy(changed(weights, off))]
        for name, off in ABLATIONS.items()
    ]
    first, *others = (setting.name for setting in SETTINGS)
    return Table(
        "Accuracy with one mechanism off",
        ["Without", "All", first, f"{first}, skewed", *others, "Tables"],
        rows,
        ["The tables, which no fit saw, are scikit-learn's digits, wine, iris and breast cancer."],
        decimals=2,
    )
