"""Chooses the posterior's settings with whole studies left out, and switches each part of the method off."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.simulations.bench.experiments._multisite import Draw, draws
from fedcwan.simulations.bench.experiments._stages import scores_from, summaries_of
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table

LABELS = (0, 10, 50)
DEFAULT = "default"
# The values that are tried beside each default.
CANDIDATES = {
    "site_variance": (0.05, 0.2),
    "mean_drift": (0.3, 3.0),
    "following": (0.8, 1.0),
    "prior_degrees": (2.0, 8.0),
    "ridge": (0.05, 0.2),
    "shrinkage": (0.1, 0.4),
    "intercept_variance": (0.25, 1.0),
    "step_odds": (3.0, 12.0),
    "step_variance": (3.0, 8.0),
    "bend_scale": (0.25, 0.6),
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "the partners' covariance": {"covariance": False},
    "bends": {"bend_scale": 0.0},
    "drift of the means": {"mean_drift": 0.0},
    "each site's strength": {"strength_limits": (1.0, 1.0)},
    "heavy tails and the scale's estimate": {"prior_degrees": 1e6},
    "hypotheses that the target differs": {"step_odds": 1e9, "unrelated_probability": 1e-30},
    "propagation": {"separations": (2, 3), "held_out_skills": (2, 3), "prior_labels": 1e6},
    "the small-group rules": {"min_rows": 1},
}


@contextmanager
def _set(changes: Mapping[str, Any]) -> Iterator[None]:
    """The defaults are frozen for everyone else. A trial has its process to itself."""
    groups = DEFAULTS.codes, DEFAULTS.posterior, DEFAULTS.blend
    before = [
        (group, name, getattr(group, name)) for group in groups for name in changes if hasattr(group, name)
    ]
    try:
        for group, name, _ in before:
            object.__setattr__(group, name, changes[name])
        yield
    finally:
        for group, name, value in before:
            object.__setattr__(group, name, value)


def trial(draw: Draw, changes: Mapping[str, Any]) -> dict[str, Any]:
    with _set(changes):
        summaries = summaries_of(draw, changes.get("min_rows", DEFAULTS.min_rows))
        if not changes.get("covariance", True):
            none = {"covariance": np.zeros((0, 0), np.float32)}
            summaries = {name: summary.model_copy(update=none) for name, summary in summaries.items()}
        scores = [scores_from(draw, count, summaries) for count in LABELS if draw.can_label(count)]
    return {metric: np.mean([own[metric] for own in scores]) for metric in ("auroc", "log_loss")}


def run(bench: Bench) -> list[Table]:
    variants: dict[str, dict[str, Any]] = {DEFAULT: {}, **ABLATIONS}
    variants |= {
        f"{name} {value:g}": {name: value} for name, values in CANDIDATES.items() for value in values
    }
    sharing = [draw for draw in draws(bench, 1) if draw.shares_columns]
    if len({draw.study for draw in sharing}) < 2:
        raise InputError("Leaving a study out needs two or more that share columns. Give more with --task.")
    keys = [{"variant": name, "study": draw.study} for draw in sharing for name in variants]
    trials = bench.map(trial, [(draw, changes) for draw in sharing for changes in variants.values()])
    means = pd.DataFrame(key | result for key, result in zip(keys, trials, strict=True))
    auroc, log_loss = (means.pivot_table(metric, "study", "variant") for metric in ("auroc", "log_loss"))
    gains = auroc.sub(auroc[DEFAULT], axis=0)
    rows: list[list[Cell]] = [
        [name, Mean.of(gains[name]), Mean.of(100 * (log_loss[name] - log_loss[DEFAULT]))]
        for name in ABLATIONS
    ]
    note = f"Means over {len(gains)} studies, at {', '.join(map(str, LABELS))} labels."
    header = ["Without", "Change in AUROC", "Change in log loss, times 100"]
    return [_choices(gains, note), Table("One part switched off", header, rows, [note], decimals=2)]


def _choices(gains: pd.DataFrame, note: str) -> Table:
    rows: list[list[Cell]] = []
    for name, values in CANDIDATES.items():
        own = gains[[DEFAULT, *(f"{name} {value:g}" for value in values)]].to_numpy()
        chosen = (own.sum(axis=0) - own).argmax(axis=1)
        default = getattr(DEFAULTS.codes if hasattr(DEFAULTS.codes, name) else DEFAULTS.posterior, name)
        tried = [f"{value:g}: {gain:+z.2f}" for value, gain in zip(values, own.mean(axis=0)[1:], strict=True)]
        rows.append([name, f"{default:g}", *tried, Mean.of(own[np.arange(len(own)), chosen])])
    header = ["Setting", "Default", "Lower", "Higher", "The best on the other studies, on the one left out"]
    return Table("Points of AUROC over the default", header, rows, [note], decimals=2)
