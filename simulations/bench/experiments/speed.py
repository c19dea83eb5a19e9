"""`fit` and `cwan` against a plain transcription of the paper, and the commands from start to end."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fedcwan.simulations.bench.experiments._processes import measure
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Table
from fedcwan.simulations.bench.tasks import load_tasks
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.pooled.cwan import run_cwan
from fedcwan.simulations.pooled.pooling import pool
from fedcwan.simulations.pooled.transcription import Transcription

USUAL_TASK = "office31/webcam_resnet50 published"


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run(bench: Bench) -> list[Table]:
    return [_training(bench), _commands(bench)]


def _training(bench: Bench) -> Table:
    rows: list[list[Cell]] = []
    for task in load_tasks(replace(bench, trials=1, tasks=bench.tasks or (USUAL_TASK,)), "tasks"):
        problem = task.splits[0].problem
        federated = _seconds(partial(run_federated, problem), 5)
        cwan = _seconds(partial(run_cwan, problem))
        plain = _seconds(partial(Transcription().fit_predict, pool(problem), seed=0, device="cpu"))
        rows.append(
            [f"{task.name}, {task.class_sizes}", plain, cwan, federated, plain / cwan, plain / federated]
        )
    header = [
        "Task",
        "Transcription, s",
        "cwan, s",
        "federated, s",
        "cwan, times faster",
        "federated, times faster",
    ]
    notes = [f"From arrays to probabilities; federated is the median of five. Run on {bench.hardware()}."]
    return Table("Training", header, rows, notes, decimals=2)


def _commands(bench: Bench) -> Table:
    demo = bench.out / "speed-demo"
    commands: dict[str, list[object]] = {
        "--help": [],
        "demo": ["--out", demo, "--overwrite"],
        "audit": [demo],
        "predict": [demo, demo / "target.csv", "--out", demo / "again.csv", "--overwrite"],
    }
    rows: list[list[Cell]] = [
        [name, *sorted(measure(name, *arguments) for _ in range(3))[1]]
        for name, arguments in commands.items()
    ]
    return Table("Commands, on the demo's files", ["Command", "Seconds", "Peak memory, GB"], rows, decimals=2)
