"""How `wamda` and `federated` weigh their sources on Office-31, with no target labels."""

from collections.abc import Callable
from typing import Any

from fedcwan.common.errors import InputError
from fedcwan.server.outcome import Outcome
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table
from fedcwan.simulations.bench.tasks import load_tasks
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.pooled.wamda import run_wamda
from fedcwan.simulations.problem import Problem

METHODS: dict[str, Callable[..., Outcome]] = {"wamda": run_wamda, "federated": run_federated}


def weigh(method: str, problem: Problem, seed: int, device: str) -> dict[str, Any]:
    outcome = METHODS[method](problem, seed=seed, device=device)
    return {"weights": {source.name: source.weight for source in outcome.audit.sources}}


def run(bench: Bench) -> list[Table]:
    methods = bench.methods or tuple(METHODS)
    if not set(methods) <= set(METHODS):
        raise InputError(f"This experiment runs only the methods {' and '.join(METHODS)}.")
    tasks = load_tasks(bench, "wamda-office31")
    owners = [(method, task) for method in methods for task in tasks]
    calls = [
        (method, task.splits[seed].problem, seed, bench.device)
        for method, task in owners
        for seed in task.seeds
    ]
    results = iter(bench.map(weigh, calls))
    rows: list[list[Cell]] = []
    for method, task in owners:
        trials = [next(results) for _ in task.seeds]
        for source in trials[0]["weights"]:
            weights = [trial["weights"][source] for trial in trials]
            others = [[w for name, w in trial["weights"].items() if name != source] for trial in trials]
            firsts = sum(weight > max(rest) for weight, rest in zip(weights, others, strict=True))
            rows.append([method, task.name, source, Mean.of(weights), f"{firsts} of {len(trials)}"])
    header = ["Method", "Target", "Source", "Weight", "Trials in which it is first"]
    notes = [f"The weight is the audit's, relative to the largest. Run on {bench.hardware()}."]
    return [Table("Source weights on Office-31 ResNet-50", header, rows, notes, decimals=2)]
