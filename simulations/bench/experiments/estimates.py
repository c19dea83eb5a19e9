"""Whether the audit's verdict, probabilities, accuracy bound and rows to label next hold up."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedcwan.common.arrays import UNLABELLED, ranks_in_class
from fedcwan.simulations.bench.experiments._studies import (
    dealt,
    federated_trial,
    gain,
    hospitals,
    mean_of,
    percentage,
    read_labelled,
    run_grouped,
    split_keeping,
    tasks_and_hospitals,
    with_sources,
)
from fedcwan.simulations.bench.experiments.trust import noise
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table
from fedcwan.simulations.bench.tasks import Split
from fedcwan.simulations.federated import run_federated


def run(bench: Bench) -> list[Table]:
    splits = tasks_and_hospitals(bench, 4)
    return [_calibration(bench, splits), _verdicts(bench, splits), _suggestions(bench, splits)]


def _calibration(bench: Bench, splits: list[tuple[str, int, Split]]) -> Table:
    rows: list[list[Cell]] = [
        [
            group,
            len(own),
            mean_of(own, "calibration_error").value,
            Mean.of(result["estimate"]["estimate"] - result["accuracy"] for result in own),
            percentage(result["estimate"]["lower_bound"] <= result["accuracy"] for result in own),
            Mean.of(result["accuracy"] - result["estimate"]["lower_bound"] for result in own),
        ]
        for group, own in run_grouped(
            bench, [(group, (split, seed)) for group, seed, split in splits]
        ).items()
    ]
    header = [
        "Studies",
        "Runs",
        "Calibration error",
        "Estimate less truth",
        "90% bound holds, %",
        "Truth less bound",
    ]
    return Table("Probabilities and the accuracy estimate", header, rows, decimals=2)


def noisy_trial(split: Split, seed: int, draw: int) -> dict[str, Any]:
    rng = np.random.default_rng([draw, 4])
    return federated_trial(
        with_sources(split, [noise(source, rng) for source in split.problem.sources]), seed
    )


def _verdicts(bench: Bench, splits: list[tuple[str, int, Split]]) -> Table:
    calls = [
        (f"{group}, noise for partners", (split, seed, at)) for at, (group, seed, split) in enumerate(splits)
    ]
    rows: list[list[Cell]] = [
        [name, len(own), None, percentage(result["verdict"] == "helped" for result in own)]
        for name, own in run_grouped(bench, calls, noisy_trial).items()
    ]
    paired = []
    wholes = [read_labelled(bench, f"office_caltech10/{name}_surf.npz") for name in ("amazon", "caltech")]
    for seed in bench.seeds(15):
        rng = np.random.default_rng([seed, 5])
        studies = [sites for name, sites in hospitals(bench).items() if name != "switzerland"]
        wholes_dealt = [
            dealt(whole, 1, rng) for whole in [*wholes, read_labelled(bench, "office31/amazon_surf.npz")]
        ]
        for target, sources in studies + [(target, sources) for target, *sources in wholes_dealt]:
            kept = np.argsort(ranks_in_class(target.labels, rng), kind="stable")[:100]
            split = split_keeping(target, sources, kept)
            paired += [(True, (split, seed)), (False, (with_sources(split, ()), seed))]
    results = run_grouped(bench, paired)
    pairs = [
        (ours, ours["accuracy"] - alone["accuracy"]) for ours, alone in zip(*results.values(), strict=True)
    ]
    bands = {"over 5 points": (5, 100), "from 0 to 5 points": (0, 5), "0 or less": (-101, 0)}
    for band, (low, high) in bands.items():
        if own := [(result["verdict"], gained) for result, gained in pairs if low < gained <= high]:
            helped = percentage(verdict == "helped" for verdict, _ in own)
            rows.append(
                [f"100 labels, true gain {band}", len(own), Mean.of(gained for _, gained in own), helped]
            )
    return Table("Did partners help?", ["Studies", "Runs", "True gain", 'Verdict "helped", %'], rows)


def labelling_trial(split: Split, seed: int) -> dict[str, Any]:
    """Two more labels a class, and at least ten. Both ways are scored on all rows that were unlabelled."""
    problem, scored = split.problem, np.flatnonzero(split.truth != UNLABELLED)
    count = max(2 * len(problem.study.classes), 10)
    own_indices = np.array([problem.target.classes.index(name) for name in problem.study.classes])
    suggested = run_federated(problem, seed=seed).label_next
    assert suggested is not None
    accuracies = {}
    for way, rows in {
        "suggested": suggested,
        "random": np.random.default_rng(seed).permutation(scored),
    }.items():
        labels = problem.target.labels.copy()
        labels[rows[:count]] = own_indices[split.truth[rows[:count]]]
        relabelled = replace(problem, target=replace(problem.target, labels=labels))
        accuracies[way] = {"accuracy": federated_trial(Split(relabelled, split.truth), seed)["accuracy"]}
    return accuracies


def _suggestions(bench: Bench, splits: list[tuple[str, int, Split]]) -> Table:
    rows: list[list[Cell]] = []
    for group, own in run_grouped(
        bench, [(g, (split, seed)) for g, seed, split in splits], labelling_trial
    ).items():
        suggested, random = ([result[way] for result in own] for way in ("suggested", "random"))
        rows.append([group, mean_of(suggested).value, mean_of(random).value, gain(suggested, random)])
    header = ["Studies", "Suggested rows", "Random rows", "Difference"]
    notes = [
        "Accuracy on all rows that were unlabelled, after two more labels a class (at least ten in all)."
    ]
    return Table("Labelling more rows", header, rows, notes)
