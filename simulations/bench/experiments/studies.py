"""Real multi-site tables: the product against federated logistic regression and other references."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fedcwan.common.arrays import UNLABELLED
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.simulations.baselines import logistic
from fedcwan.simulations.bench.experiments._multisite import Draw, draws, is_accused
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table

LABELS = (0, 10, 50, 200)
FEW_LABELS = LABELS[:3]
PRODUCT, ALONE, PEER = "federated", "federated-alone", "federated logistic regression"
ALL_LABELS = "the target with all its labels"
PRIVATE = "federated-private"
METHODS = (PRODUCT, PRIVATE, ALONE, "logistic regression alone", PEER, "pooled rows", ALL_LABELS)
FOLDS = 5
# Points of AUROC below the target alone that count as harm.
HARM = 3


def trial(method: str, draw: Draw, count: int, epsilon: float | None) -> dict[str, Any]:
    if method in (PRODUCT, ALONE):
        probabilities, audit = draw.run(count, () if method == ALONE else draw.sources, epsilon)
        entries = audit.sources if audit else ()
        return draw.scores(probabilities, count) | {
            "refused": audit is None,
            "partners": len(entries),
            "accused": sum(map(is_accused, entries)),
            "excluded": sum(source.status == "excluded" for source in entries),
        }
    if method == ALL_LABELS:
        return _cross_validated(draw)
    target, *sources = (
        (logistic.design_of(s), draw.labels_of(s)) for s in (draw.hidden(count), *draw.sources)
    )
    fit = logistic.federated if method == PEER else logistic.pooled
    return draw.scores(fit(target, sources if "alone" not in method else [], len(draw.classes)), count)


def _cross_validated(draw: Draw) -> dict[str, Any]:
    """The product alone, with each row predicted from the labels outside its fold."""
    probabilities = np.zeros((len(draw.order), len(draw.classes)))
    for held in np.array_split(draw.order, FOLDS):
        labels = draw.target.labels.copy()
        labels[held] = UNLABELLED
        own = replace(draw, target=replace(draw.target, labels=labels))
        probabilities[held] = own.run(len(labels), ())[0][held]
    return draw.scores(probabilities, 0)


def run(bench: Bench) -> list[Table]:
    methods = bench.methods or METHODS
    if strays := [method for method in methods if method not in METHODS]:
        raise InputError(f"This benchmark has no method {strays[0]!r}. It has {', '.join(METHODS)}.")
    calls = [
        (method, draw, count)
        for draw in draws(bench, 5)
        for method in methods
        for count in LABELS
        # With all labels there is little to draw, and five fits to wait for.
        if draw.can_label(count) and (method != ALL_LABELS or count == draw.seed == 0)
    ]
    keys = [
        {"method": method, "labels": count, "study": draw.study, "shares": draw.shares_columns}
        | {"draw": f"{draw.target.name} {draw.seed}"}
        for method, draw, count in calls
    ]
    bound = DEFAULTS.privacy.epsilon
    trials = bench.map(
        trial, [(PRODUCT, d, n, bound) if m == PRIVATE else (m, d, n, None) for m, d, n in calls]
    )
    results = pd.DataFrame([key | result for key, result in zip(keys, trials, strict=True)])
    tables = []
    for shares, title in ((True, "share columns"), (False, "share no column")):
        if len(own := results[results["shares"] == shares]):
            title = f"of the {own['study'].nunique()} studies that {title}"
            tables += [
                _means(own, "auroc", f"AUROC {title}", 1),
                _means(own, "log_loss", f"Log loss {title}", 3),
            ]
    if len(sharing := results[results["shares"]]) and {PRODUCT, ALONE, PEER} <= set(methods):
        tables += [_by_study(sharing), *(_harm(sharing, own) for own in (PRODUCT, PRIVATE) if own in methods)]
    return tables


def _study_means(results: pd.DataFrame, metric: str) -> Mapping[Any, pd.Series]:
    """By method and number of labels, each study's mean."""
    groups = results.groupby(["method", "labels"], sort=False)
    return {key: own.groupby("study", sort=False)[metric].mean() for key, own in groups}


def _means(results: pd.DataFrame, metric: str, title: str, decimals: int) -> Table:
    means, methods = _study_means(results, metric), list(results["method"].unique())
    counts = [count for count in LABELS if count in set(results["labels"])]
    rows: list[Sequence[Cell]] = [
        [method, *(float(means[method, n].mean()) if (method, n) in means else None for n in counts)]
        for method in methods
    ]
    rows += [
        [f"{ours} less its peer", *(Mean.of(means[ours, n] - means[PEER, n]) for n in counts)]
        for ours in (PRODUCT, PRIVATE)
        if {ours, PEER} <= set(methods)
    ]
    notes = ["Each study counts once, and errors are over studies. A refusal is scored as a uniform guess."]
    return Table(title, ["Method", *(f"{count} labels" for count in counts)], rows, notes, decimals)


def _by_study(results: pd.DataFrame) -> Table:
    means = results[results["labels"].isin(FEW_LABELS)].groupby(["study", "method", "labels"])["auroc"].mean()
    columns = [(method, count) for count in FEW_LABELS for method in (PRODUCT, PEER)]
    rows = [
        [study, *(means.get((study, *column)) for column in columns)] for study in results["study"].unique()
    ]
    header = [f"{'Ours' if method == PRODUCT else 'Peer'}, {count} labels" for method, count in columns]
    return Table("AUROC by study, beside federated logistic regression", ["Study", *header], rows)


def _harm(results: pd.DataFrame, method: str) -> Table:
    rows: list[list[Cell]] = []
    for count, own in results.groupby("labels"):
        ours, alone = (own[own["method"] == name].set_index(["study", "draw"]) for name in (method, ALONE))
        rates = [ours[field].sum() / max(ours["partners"].sum(), 1) for field in ("accused", "excluded")]
        harmed = (ours["auroc"] < alone["auroc"] - HARM).mean()
        rows.append(
            [str(count), len(ours), int(ours["refused"].sum()), *(100 * float(r) for r in (*rates, harmed))]
        )
    header = ["Labels", "Runs", "Refused", "Partners accused of a fault, %", "Partners excluded, %"]
    return Table(
        f"Sound partners, {method}", [*header, f"Over {HARM} points worse than alone, % of runs"], rows
    )
