"""The saved model's accuracy on rows that training never saw."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedcwan.common.arrays import UNLABELLED
from fedcwan.simulations.bench.experiments._studies import mean_of, run_grouped
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.scoring import accuracy
from fedcwan.simulations.bench.tables import Cell, Table
from fedcwan.simulations.bench.tasks import Split, load_tasks
from fedcwan.simulations.methods import run_method


def trial(method: str, split: Split, seed: int, device: str) -> dict[str, Any]:
    target = split.problem.target
    is_new = (split.truth != UNLABELLED) & (np.random.default_rng(seed).random(len(split.truth)) < 1 / 3)
    seen = replace(split.problem, target=target.take(np.flatnonzero(~is_new)))
    model = run_method(method, seen, seed=seed, device=device).model
    return {
        "accuracy": accuracy(model.predict_proba(target.values[is_new]).argmax(axis=1), split.truth[is_new])
    }


def run(bench: Bench) -> list[Table]:
    methods = bench.methods or ("federated", "cwan")
    tasks = load_tasks(replace(bench, trials=bench.trials or 3), "tasks")
    calls = [
        ((f"{task.name}, {task.class_sizes}", method), (method, split, seed, bench.device))
        for task in tasks
        for method in methods
        for seed, split in enumerate(task.splits)
    ]
    results = run_grouped(bench, calls, trial)
    names = list(dict.fromkeys(name for name, _ in results))
    rows: list[list[Cell]] = [
        [name, *(mean_of(results[name, method]) for method in methods)] for name in names
    ]
    rows.append(["Average", *(mean_of(r for name in names for r in results[name, m]).value for m in methods)])
    return [
        Table("Accuracy on a third of the unlabelled rows, kept out of training", ["Task", *methods], rows)
    ]
