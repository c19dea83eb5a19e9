"""Figures 5 to 9 of CWAN's paper: embeddings, weights, sensitivity, a noise source, many sources."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Floats, Ints
from fedcwan.common.errors import InputError
from fedcwan.common.site_data import Layout, SiteData
from fedcwan.common.study import Study
from fedcwan.simulations.bench import plots
from fedcwan.simulations.bench.analyses import flatten, flatten_embeddings, trace
from fedcwan.simulations.bench.methods import find_method
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.scoring import score
from fedcwan.simulations.bench.tables import Cell, Mean, Table
from fedcwan.simulations.bench.tasks import Task, load_tasks
from fedcwan.simulations.pooled.cwan_training import Cwan
from fedcwan.simulations.pooled.domains import Domain
from fedcwan.simulations.pooled.pooling import plain_rows, pool
from fedcwan.simulations.problem import Problem

CWAN = Cwan()
EMBEDDERS = ("dama", "nnst", "sc-dda-n", "sc-stn", "sc-ssan", "cwan")
GRIDS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "β": ("adversarial_strength", (0.01, 0.02, 0.03, 0.04, 0.05)),
    "τ": ("weight_penalty", (0.001, 0.002, 0.003, 0.004, 0.005)),
    "Embedding width": ("embedding_width", (32, 64, 128, 256, 512, 1024)),
}
# The length of a Gaussian class's mean. It leaves NNt far from both chance and 100%.
SEPARATION = 6.0

# What a figure is drawn from, and its numbers as tables.
Measured = tuple[dict[str, Any], list[Table]]


def run(bench: Bench) -> list[Table]:
    wanted = {name: steps for name, steps in FIGURES.items() if bench.wants(name)}
    if not wanted:
        raise InputError(f"Give --task one of {', '.join(FIGURES)}.")
    tables = []
    for name, (measure, draw) in wanted.items():
        series, numbers = measure(bench)
        (bench.out / f"{name}.json").write_text(json.dumps(series), encoding="utf-8")
        draw(series).savefig(bench.out / f"{name}.png")
        tables += [replace(table, notes=[*table.notes, f"Run on {bench.hardware()}."]) for table in numbers]
    return tables


def _tasks(bench: Bench, suite: str, *names: str) -> list[Task]:
    return load_tasks(replace(bench, tasks=names), suite)


def _embeddings(bench: Bench) -> Measured:
    (task,) = _tasks(replace(bench, trials=1), "office31", "webcam_resnet18")
    problem, truth = task.splits[0]
    data = task.pool(problem)
    raw = bench.map(flatten, [(domain.rows,) for domain in data.all], "Figure 5, features")
    calls = [(find_method(name).method, data, bench.device) for name in EMBEDDERS]
    learnt = bench.map(flatten_embeddings, calls, "Figure 5, embeddings")
    classes = [*(source.labels for source in data.sources), np.maximum(truth, data.target.labels)]
    roles = [source.name for source in data.sources for _ in source.rows]
    roles += ["target, labelled" if known else "target, unlabelled" for known in data.target.labelled]
    starts = np.cumsum([0, *map(len, classes)]).tolist()
    panels = {d.name: (starts[k], raw[k]["points"]) for k, d in enumerate(data.all)}
    panels |= {name: (0, result["points"]) for name, result in zip(EMBEDDERS, learnt, strict=True)}
    return {"classes": np.concatenate(classes).tolist(), "roles": roles, "panels": panels}, []


def _weights(bench: Bench) -> Measured:
    (task,) = _tasks(replace(bench, trials=1), "office31", "webcam_surf")
    problem, truth = task.splits[0]
    (history,) = bench.map(trace, [(CWAN, task.pool(problem), truth, 0, bench.device)], "Figure 6")
    names = [source.name for source in problem.sources]
    rows = list(zip(names, history["weights"][-1], history["divergences"][-1], strict=True))
    table = Table("Figure 6: the last step", ["Source", "Weight", "Divergence δ"], rows, decimals=4)
    return {"sources": names, **history}, [table]


def _sensitivity(bench: Bench) -> Measured:
    tasks = _tasks(bench, "reuters", "EI-S", "EF-S")
    grid = {(name, v): replace(CWAN, **{field: v}) for name, (field, values) in GRIDS.items() for v in values}
    owners = [(task, settings, at) for task in tasks for settings in grid.values() for at in task.seeds]
    calls = [
        (settings, task.pool(task.splits[at].problem), task.splits[at].truth, at, bench.device)
        for task, settings, at in owners
    ]
    curves: dict[tuple[str, Cwan], dict[int, list[float]]] = {}
    for (task, settings, at), history in zip(owners, bench.map(trace, calls, "Figure 7"), strict=True):
        curves.setdefault((task.name, settings), {})[at] = history["accuracies"]
    finals = {key: Mean.of(curve[-1] for curve in trials.values()) for key, trials in curves.items()}
    names = [task.name for task in tasks]
    series = {
        "grids": {
            name: {task: [(v, *finals[task, grid[name, v]][:2]) for v in values] for task in names}
            for name, (_, values) in GRIDS.items()
        },
        "errors": {
            task: (100 - np.mean(list(curves[task, CWAN].values()), axis=0)).tolist() for task in names
        },
    }
    rows: list[list[Cell]] = [
        [f"{name} = {value}", *(finals[task, settings] for task in names)]
        for (name, value), settings in grid.items()
    ]
    return series, [
        Table("Figure 7: accuracy in %", ["Setting", *names], rows, [_trials(len(tasks[0].splits))])
    ]


def _site(name: str, values: Floats, labels: Ints, classes: tuple[str, ...]) -> SiteData:
    return SiteData(name, values, Layout(width=values.shape[1]), labels, classes, kind="features")


def _noise(bench: Bench) -> Measured:
    series: dict[str, Any] = {}
    for task in _tasks(bench, "reuters", "EF-S", "GI-S"):
        calls = []
        for seed, (problem, truth) in enumerate(task.splits):
            data, rng = task.pool(problem), np.random.default_rng(seed)
            labels = np.repeat(np.arange(data.n_classes), 100)
            noise = _site("noise", rng.standard_normal((len(labels), 1000)), labels, problem.study.classes)
            data = replace(data, sources=(*data.sources, Domain(noise.name, plain_rows(noise), labels)))
            calls.append((CWAN, data, truth, seed, bench.device))
        last = np.array(
            [history["weights"][-1] for history in bench.map(trace, calls, f"Figure 8, {task.name}")]
        )
        series[task.name] = {source.name: last[:, k].tolist() for k, source in enumerate(data.sources)}
    rows: list[list[Cell]] = []
    for name, by_source in series.items():
        smallest = np.argmin(list(by_source.values()), axis=0)
        for k, (source, weights) in enumerate(by_source.items()):
            rows.append([name, source, Mean.of(weights), f"{(smallest == k).sum()} of {len(smallest)}"])
    header = ["Task", "Source", "Weight", "Trials in which it is smallest"]
    return series, [Table("Figure 8: weights at the last step", header, rows, decimals=4)]


def _gaussian_site(name: str, width: int, per_class: int, rng: np.random.Generator) -> SiteData:
    labels = np.tile(np.arange(3), per_class)
    means = rng.normal(scale=SEPARATION / np.sqrt(width), size=(3, width))
    return _site(name, rng.normal(means[labels]).astype(np.float32), labels, ("a", "b", "c"))


def _many_sources(bench: Bench) -> Measured:
    counts, seeds, calls = range(0, 11, 2), bench.seeds(10), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        target = _gaussian_site("target", 2000, 103, rng)
        sources = tuple(_gaussian_site(f"{width:04}", width, 100, rng) for width in range(100, 1001, 100))
        known = np.arange(len(target.labels)) < 9
        given = replace(target, labels=np.where(known, target.labels, UNLABELLED))
        data = pool(Problem(given, sources, Study(classes=target.classes)))
        truth = np.where(known, UNLABELLED, target.labels)
        for count in counts:
            method = CWAN if count else find_method("nnt").method
            calls.append((method, replace(data, sources=data.sources[:count]), truth, seed, bench.device))
    scores = np.reshape(
        [result["accuracy"] for result in bench.map(score, calls, "Figure 9")], (len(seeds), -1)
    )
    rows = list(zip(counts, map(Mean.of, scores.T), strict=True))
    notes = [
        _trials(len(seeds)),
        f"With no source, the method is NNt. Class means have length {SEPARATION:g}.",
    ]
    table = Table("Figure 9: accuracy in %", ["Sources", "Accuracy"], rows, notes)
    return {"accuracies": [(count, *mean[:2]) for count, mean in rows]}, [table]


def _trials(count: int) -> str:
    return f"Mean ± standard error of {count} trial(s)."


FIGURES: dict[str, tuple[Callable[[Bench], Measured], plots.Draw]] = {
    "figure5": (_embeddings, plots.embeddings),
    "figure6": (_weights, plots.weights),
    "figure7": (_sensitivity, plots.sensitivity),
    "figure8": (_noise, plots.noise),
    "figure9": (_many_sources, plots.many_sources),
}
