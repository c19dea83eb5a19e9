"""What the rounds teach through the bridge, what they cost, and what the conditional weight shows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from fedcwan.common.arrays import Floats
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import ClassMeans, ErrorCode, Failure, Reply
from fedcwan.simulations.bench.experiments import _nonlinear
from fedcwan.simulations.bench.experiments._multisite import Draw, draws
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table
from fedcwan.simulations.federated import Tampering

EPSILON = DEFAULTS.privacy.epsilon
NONE, RANDOM, ONE, BOTH, TREES = "No rounds", "Random class means", "One round", "Two rounds", "Pooled trees"
# Points of AUROC by which the trees must lead for a table to have a gap.
GAP = 2.0
SIZES = (100, 300, 1000, 3000, 10_000)
LABELS = (0, 50)


def _tampering(variant: str, seed: int) -> Tampering:
    rng, answered = np.random.default_rng(seed), set[str]()

    def change(name: str, reply: Reply) -> Reply:
        if not isinstance(reply, ClassMeans) or variant == BOTH:
            return reply
        if variant == RANDOM:
            arrays = {"means": reply.means, "unit_means": reply.unit_means}
            drawn = {key: rng.random(own.shape, np.float32) * (own != 0) for key, own in arrays.items()}
            return reply.model_copy(update=drawn)
        is_over = variant == NONE or name in answered
        answered.add(name)
        return Failure(error=ErrorCode.INTERNAL) if is_over else reply

    return change


def trial(draw: Draw, variant: str, count: int, epsilon: float | None) -> dict[str, Any]:
    if variant == TREES:
        values = np.vstack([site.values for site in draw.sources])
        labels = np.concatenate([draw.labels_of(site) for site in draw.sources])
        trees = HistGradientBoostingClassifier(random_state=0).fit(values, labels)
        probabilities: Floats = np.zeros((len(draw.order), len(draw.classes)))
        probabilities[:, trees.classes_] = trees.predict_proba(draw.target.values)
        return draw.scores(probabilities, count)
    tampering, has_rounds = _tampering(variant, draw.seed), variant != NONE
    probabilities, audit = draw.run(count, draw.sources, epsilon, tampering=tampering, has_rounds=has_rounds)
    return draw.scores(probabilities, count) | {"bridged": bool(audit and audit.bridge)}


def ranking(draw: Draw, count: int, epsilon: float | None) -> dict[str, Any]:
    """Spoils one partner in two ways, and returns whether its conditional weight is under a sound one's."""
    rng, found = np.random.default_rng(draw.seed), {}
    spoilt, compared, *others = (draw.sources[at] for at in rng.permutation(len(draw.sources)))
    first, second = np.argsort(-np.bincount(spoilt.labels))[:2]
    swapped = np.select([spoilt.labels == first, spoilt.labels == second], [second, first], spoilt.labels)
    for fault, labels in (("noise", rng.permutation(spoilt.labels)), ("swapped", swapped)):
        if audit := draw.run(count, (replace(spoilt, labels=labels), compared, *others), epsilon)[1]:
            weights = {source.name: source.conditional_weight for source in audit.sources}
            found[fault] = float(weights[spoilt.name] < weights[compared.name])
    return found


def _frame(bench: Bench, calls: Sequence[tuple[Draw, str, int, float | None]]) -> pd.DataFrame:
    keys = [
        {"study": draw.study, "rows": len(draw.sources[0].labels), "shares": draw.shares_columns}
        | {"variant": variant, "labels": count, "bound": _bound(epsilon)}
        for draw, variant, count, epsilon in calls
    ]
    return pd.DataFrame(map(dict.__or__, keys, map(dict, bench.map(trial, calls))))


def _bound(epsilon: float | None) -> str:
    return "exact" if epsilon is None else f"ε = {epsilon:g}"


def run(bench: Bench) -> list[Table]:
    cases = list(draws(bench, 2))
    return [_gaps(bench), _sizes(bench), *_costs(bench, cases), _rankings(bench, cases)]


def _gaps(bench: Bench) -> Table:
    seeds = bench.seeds(3)
    cases = [_nonlinear.generated(name, seed) for name in _nonlinear.GENERATED for seed in seeds]
    cases += [draw for seed in seeds for draw in _nonlinear.real_tables(bench, seed)]
    ends = _frame(bench, [(draw, variant, 0, None) for draw in cases for variant in (NONE, TREES)])
    ends_by_table = ends.pivot_table("auroc", "study", "variant", sort=False)
    names = list(ends_by_table.index[ends_by_table[TREES] - ends_by_table[NONE] >= GAP])
    columns = [
        (NONE, None),
        (RANDOM, None),
        (ONE, None),
        (BOTH, None),
        (TREES, None),
        (NONE, EPSILON),
        (BOTH, EPSILON),
    ]
    rest = [own for own in columns if own not in ((NONE, None), (TREES, None))]
    calls = [(draw, variant, 0, bound) for draw in cases if draw.study in names for variant, bound in rest]
    means = pd.concat([ends, _frame(bench, calls)]).pivot_table("auroc", "study", ["variant", "bound"])
    table = means.loc[names, [(variant, _bound(bound)) for variant, bound in columns]].to_numpy()
    start = np.where([bound is None for _, bound in columns], table[:, :1], table[:, 5:6])
    closed = 100 * (table - start) / (table[:, 4:5] - start)
    rows: list[list[Cell]] = [[name, *line] for name, line in zip(names, table.tolist(), strict=True)]
    is_made = np.isin(names, list(_nonlinear.GENERATED))
    for title, kept in (("generated", is_made), ("real", ~is_made), ("all", is_made | True)):
        if kept.any():
            rows.append([f"Gap closed, %: {title}", *closed[kept].mean(axis=0).tolist()])
    header = [
        "Table",
        *(variant if bound is None else f"{variant}, {_bound(bound)}" for variant, bound in columns),
    ]
    note = f"{len(seeds)} draws. Of {len(ends_by_table)} tables, those where trees lead by {GAP:g} points."
    return Table("AUROC with no target labels", header, rows, [note])


def _sizes(bench: Bench) -> Table:
    cases = [
        _nonlinear.generated(name, seed, rows)
        for name in _nonlinear.GENERATED
        for rows in SIZES
        for seed in bench.seeds(2)
    ]
    found = _frame(bench, [(d, own, 0, e) for d in cases for own in (NONE, BOTH) for e in (None, EPSILON)])
    means = found.groupby(["bound", "variant", "study", "rows"])["auroc"].mean()
    rows: list[list[Cell]] = []
    for bound in map(_bound, (None, EPSILON)):
        both, gains = means[bound, BOTH], means[bound, BOTH] - means[bound, NONE]
        rows += [[f"{name}, {bound}", *both[name].tolist()] for name in (_nonlinear.XOR, _nonlinear.MOONS)]
        rows.append([f"Mean gain on the generated tables, {bound}", *gains.groupby("rows").mean().tolist()])
    return Table("AUROC by the rows of each of three sources", ["", *(f"{size:,}" for size in SIZES)], rows)


def _costs(bench: Bench, cases: Sequence[Draw]) -> list[Table]:
    calls = [
        (draw, variant, count, bound)
        for draw in cases
        for count in LABELS
        for variant in (NONE, BOTH)
        for bound in (None, EPSILON)
        if draw.can_label(count) and (count or draw.shares_columns)
    ]
    rows: list[list[Cell]] = []
    for (shares, bound, count), own in _frame(bench, calls).groupby(
        ["shares", "bound", "labels"], sort=False
    ):
        means = own.pivot_table("auroc", "study", "variant")
        gains, used = means[BOTH] - means[NONE], own[own["variant"] == BOTH]["bridged"].mean()
        name = f"{len(gains)} that share {'columns' if shares else 'none'}, {bound}, {count} labels"
        rows.append([name, Mean.of(gains), gains.min(), gains.max(), 100 * used])
    header = ["Studies", "Mean", "Worst study", "Best study", "Runs that use the bridge, %"]
    return [Table("Points of AUROC that the rounds add on the real studies", header, rows, decimals=2)]


def _rankings(bench: Bench, cases: Sequence[Draw]) -> Table:
    groups = {
        "real studies": [draw for draw in cases if draw.shares_columns and len(draw.sources) > 2],
        "generated tables": [
            _nonlinear.generated(name, seed) for name in _nonlinear.GENERATED for seed in bench.seeds(2)
        ],
    }
    rows: list[list[Cell]] = []
    for name, group in groups.items():
        for bound in (None, EPSILON) if group else ():
            calls = [(draw, count, bound) for draw in group for count in LABELS if draw.can_label(count)]
            found = pd.DataFrame(bench.map(ranking, calls)).reindex(columns=["noise", "swapped"])
            rows.append([f"{name}, {_bound(bound)}", len(calls), *(100 * found.mean()).tolist()])
    header = ["Three or more partners", "Runs", "Shuffled labels, %", "Two classes swapped, %"]
    note = "A run that is refused has no weights, and is left out."
    return Table(
        "Runs in which the conditional weight ranks a bad source under a sound one", header, rows, [note]
    )
