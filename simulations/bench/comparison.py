"""Runs a suite's methods on its tasks, and lays the accuracies out in tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedcwan.common.errors import InputError
from fedcwan.common.tables import write_table
from fedcwan.simulations.bench.methods import Entry, find_method
from fedcwan.simulations.bench.runner import Bench, Result
from fedcwan.simulations.bench.scoring import score
from fedcwan.simulations.bench.suite import Suite, published_scores
from fedcwan.simulations.bench.tables import Cell, Mean, Table
from fedcwan.simulations.bench.tasks import Task, load_tasks
from fedcwan.simulations.pooled.domains import Domains

RECONSTRUCTED = "† Reconstructed in part: see docs/pooled-methods.md."
ORACLE = "‡ Takes the source with the best mean test accuracy, which no real study could know."


class Trials(NamedTuple):
    """One method on one task."""

    accuracies: list[float]
    seconds: list[float]
    # The source that the single-best wrapper chose.
    source: str


def run_suite(bench: Bench, suite: Suite, name: str) -> list[Table]:
    entries = [find_method(method) for method in dict.fromkeys(bench.methods or suite.methods)]
    tasks = load_tasks(bench, suite)
    outcomes = _run(bench, entries, tasks)
    write_table(
        bench.out / f"{name}-trials.csv",
        ["task", "class sizes", "method", "trial", "accuracy", "seconds", "chosen source"],
        (
            [
                task.name,
                task.class_sizes,
                entry.name,
                trial,
                round(accuracy, 4),
                round(seconds, 3),
                trials.source,
            ]
            for task in tasks
            for entry in entries
            for trials in [outcomes[entry.name, task.position]]
            for trial, (accuracy, seconds) in enumerate(zip(trials.accuracies, trials.seconds, strict=True))
        ),
    )
    tables = []
    for sizes in dict.fromkeys(task.class_sizes for task in tasks):
        group = [task for task in tasks if task.class_sizes == sizes]
        title = f"{suite.title}, {sizes} class sizes" if sizes else suite.title
        grid = [[outcomes[entry.name, task.position] for task in group] for entry in entries]
        tables.append(_accuracy_table(title, bench, suite, entries, group, grid))
        tables += _gap_tables(title, entries, group, grid)
    return tables


def _run(bench: Bench, entries: Sequence[Entry], tasks: Sequence[Task]) -> dict[tuple[str, int], Trials]:
    owners, calls = [], []
    for task in tasks:
        for seed, (problem, truth) in enumerate(task.splits):
            data = task.pool(problem)
            for entry in entries:
                for source, given in _choices(entry, task, data).items():
                    owners.append((entry.name, task.position, source))
                    calls.append((entry.method, given, truth, seed, bench.device))
    results: dict[tuple[str, int], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for (method, position, source), result in zip(owners, bench.map(score, calls), strict=True):
        results[method, position][source].append(result)
    return {key: _best(by_source) for key, by_source in results.items()}


def _choices(entry: Entry, task: Task, data: Domains) -> dict[str, Domains]:
    if entry.needs_labels and not data.target.labelled.any():
        raise InputError(
            f"{entry.name} needs target labels, and the task {task.name} gives none. Leave it out."
        )
    if not entry.single_best:
        return {"": data}
    if not data.sources:
        raise InputError(
            f"{entry.name} needs a source, and the task {task.name} has none. Leave the method out."
        )
    return {
        site.name: replace(data, sources=(source,), problem=replace(data.problem, sources=(site,)))
        for source, site in zip(data.sources, data.problem.sources, strict=True)
    }


def _best(by_source: dict[str, list[Result]]) -> Trials:
    accuracies = {source: [result["accuracy"] for result in results] for source, results in by_source.items()}
    best = max(accuracies, key=lambda source: sum(accuracies[source]))
    seconds = [sum(result["seconds"] for result in trial) for trial in zip(*by_source.values(), strict=True)]
    return Trials(accuracies[best], seconds, best)


def _average(row: Sequence[Trials], published: Sequence[float] = ()) -> Mean:
    """Its error is that of the trials' averages, since tasks may share their splits."""
    count = min(len(trials.accuracies) for trials in row)
    error = Mean.of(np.mean([trials.accuracies[:count] for trials in row], axis=0)).error
    value = float(np.mean([np.mean(trials.accuracies) for trials in row]))
    return Mean(value, error, float(np.mean(published)) if published else None)


def _accuracy_table(
    title: str,
    bench: Bench,
    suite: Suite,
    entries: Sequence[Entry],
    tasks: Sequence[Task],
    grid: list[list[Trials]],
) -> Table:
    published = published_scores(suite)
    lines: list[Sequence[Cell]] = [["Method", *(task.name for task in tasks), "Average", "Seconds a trial"]]
    for entry, row in zip(entries, grid, strict=True):
        theirs = [published[entry.name][task.position] for task in tasks if entry.name in published]
        means = [Mean.of(trials.accuracies, theirs[at] if theirs else None) for at, trials in enumerate(row)]
        seconds = float(np.mean([trials.seconds[at] for trials in row for at in range(len(trials.seconds))]))
        marks = " †" * entry.reconstructed + " ‡" * entry.single_best
        lines.append([entry.name + marks, *means, _average(row, theirs), f"{seconds:.2f}"])
    if len(tasks) > len(entries):
        lines = list(zip(["Task", *lines[0][1:]], *lines[1:], strict=True))
    counts = " or ".join(sorted({str(len(task.splits)) for task in tasks}))
    notes = [
        f"Accuracy in % at the last step: mean ± standard error of {counts} trial(s).",
        f"Run on {bench.hardware()}.",
        "The paper's figure is in brackets." * any(entry.name in published for entry in entries),
        suite.note,
        RECONSTRUCTED * any(entry.reconstructed for entry in entries),
        ORACLE * any(entry.single_best for entry in entries),
    ]
    return Table(title, [str(cell) for cell in lines[0]], lines[1:], [note for note in notes if note])


def _gap_tables(
    title: str, entries: Sequence[Entry], tasks: Sequence[Task], grid: list[list[Trials]]
) -> list[Table]:
    names = [name for name in tasks[0].reference if all(name in task.reference for task in tasks)]
    if not names:
        return []
    references = np.array([[task.reference[name] for task in tasks] for name in names])
    rows: list[list[Cell]] = [["(reference)", None, *references.mean(axis=1)]]
    worst: list[list[Cell]] = []
    for entry, row in zip(entries, grid, strict=True):
        gaps = np.array([np.mean(trials.accuracies) for trials in row]) - references
        rows.append([entry.name, _average(row).value, *(f"{gap:+.1f}" for gap in gaps.mean(axis=1))])
        worst.append([f"{entry.name}, worst task", None, *(f"{gap:+.1f}" for gap in gaps.min(axis=1))])
    return [Table(f"{title}: points above each reference", ["Method", "Average", *names], rows + worst)]
