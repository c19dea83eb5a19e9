"""Turns a suite's declaration into splits: what a method is given, and the labels that are kept from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Flags, Floats, Ints, dense, sample_by_class, unit_rows
from fedcwan.common.errors import InputError
from fedcwan.common.matching import class_indices, propose_study
from fedcwan.common.reading import ReadOptions, mat_trials
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.bench.files import holds_trials, noisy_copy, principal_components, read_file
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.suite import DataFile, Suite, TaskDeclaration, find_suite
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.pooling import plain_rows, pool
from fedcwan.simulations.problem import Problem


class Split(NamedTuple):
    problem: Problem
    # For each target row that is scored, its index into the study's classes; UNLABELLED for the others.
    truth: Ints


@dataclass(frozen=True)
class Task:
    name: str
    class_sizes: str
    reference: dict[str, float]
    # Its place among the suite's tasks.
    position: int
    # One for each trial.
    splits: tuple[Split, ...]
    # Gives a problem's rows as the suite prepares them for pooled methods.
    pool: Callable[[Problem], Domains]

    @property
    def seeds(self) -> range:
        return range(len(self.splits))


def load_tasks(bench: Bench, suite: Suite | str) -> list[Task]:
    """The tasks and trials that the user asked for."""
    suite = find_suite(suite, bench.data) if isinstance(suite, str) else suite
    wanted = [
        (at, task) for at, task in enumerate(suite.tasks) if bench.wants(f"{task.name} {task.class_sizes}")
    ]
    if not wanted:
        names = ", ".join(dict.fromkeys(task.name for task in suite.tasks))
        raise InputError(f"No task's name holds {' or '.join(bench.tasks)!r}. The tasks are {names}.")
    for _, task in wanted:
        for declared in (task.target, *task.sources):
            if not (path := bench.data / declared.file).is_file():
                raise InputError(f"There is no {path}, which the task {task.name} needs. {suite.download}")
    loader = _Loader(suite, bench)
    return [
        Task(task.name, task.class_sizes, task.reference, at, loader.splits(task), loader.pool)
        for at, task in wanted
    ]


class _Loader:
    """Tasks and trials share their arrays, which saves memory and lets the runner hash each only once."""

    def __init__(self, suite: Suite, bench: Bench) -> None:
        self._suite, self._bench = suite, bench
        options = ReadOptions(label=suite.label, id=suite.id, kind=suite.kind)
        self._read: Callable[[Path], SiteData] = cache(lambda path: read_file(path, options))
        self._trials = cache(lambda path: mat_trials(path, path.stem))
        self._select = cache(self._select_rows)
        self._prepared: dict[int, tuple[SiteData, Floats]] = {}

    def pool(self, problem: Problem) -> Domains:
        return pool(problem, self._prepare)

    def _prepare(self, site: SiteData) -> Floats:
        if id(site.values) not in self._prepared:
            if self._suite.pca_energy is None or site.layout.columns:
                rows = plain_rows(site)
            else:
                rows = unit_rows(
                    principal_components(np.nan_to_num(dense(site.values)), self._suite.pca_energy)
                )
            # No method may change what the next one is given.
            rows.flags.writeable = False
            self._prepared[id(site.values)] = site, rows
        return self._prepared[id(site.values)][1]

    def splits(self, task: TaskDeclaration) -> tuple[Split, ...]:
        taken: tuple[int, ...] = ()
        path = self._bench.data / task.target.file
        if holds_trials(path):
            targets = [(replace(site, kind=self._suite.kind), full) for site, full in self._trials(path)]
            targets = targets[: self._trial_count(task, len(targets))]
        else:
            site, rows = self._select(task.target, self._suite.target_per_class, ())
            masks = self._labelled(task, site, rows)
            targets = [
                (replace(site, labels=np.where(m, site.labels, UNLABELLED)), site.labels) for m in masks
            ]
            taken = tuple(rows.tolist()) if self._suite.aligned_rows else ()
        sources = [self._select(source, self._suite.source_per_class, taken)[0] for source in task.sources]
        names = [source.name for source in sources]
        sources = [
            replace(source, name=f"{source.name}_{at + 1}") if names.count(source.name) > 1 else source
            for at, source in enumerate(sources)
        ]
        return tuple(self._split(task, target, labels, tuple(sources)) for target, labels in targets)

    def _split(
        self, task: TaskDeclaration, target: SiteData, labels: Ints, sources: tuple[SiteData, ...]
    ) -> Split:
        study = propose_study(target, sources, same_columns=self._suite.same_columns)
        scored = (target.labels == UNLABELLED) & (labels != UNLABELLED)
        if not scored.any():
            raise InputError(
                f"The task {task.name} leaves no row to score. Label fewer of the target's rows."
            )
        truth = class_indices(replace(target, labels=labels), study)
        # A row of a class that no label names still counts, as an error.
        truth = np.where(truth == UNLABELLED, len(study.classes) + labels, truth)
        return Split(Problem(target, sources, study), np.where(scored, truth, UNLABELLED))

    def _select_rows(
        self, declared: DataFile, per_class: int | None, taken: tuple[int, ...]
    ) -> tuple[SiteData, Ints]:
        """The site, and the place in the file of each of its rows."""
        site = self._read(self._bench.data / declared.file)
        count = len(site.labels)
        rows = np.arange(count) if declared.rows is None else np.array(declared.rows, dtype=int)
        rows = rows[~np.isin(rows, taken)]
        if not len(rows) or rows.max() >= count or len(np.unique(rows)) < len(rows):
            raise InputError(
                f"List rows of {declared.file} from 0 to {count - 1}: at least one, and each once."
            )
        if per_class is not None:
            rows = rows[sample_by_class(site.labels[rows], per_class, np.random.default_rng(0))]
        if not np.array_equal(rows, np.arange(count)):
            site = site.take(rows)
        return noisy_copy(site, declared.noisy_components) if declared.noisy_components else site, rows

    def _labelled(self, task: TaskDeclaration, site: SiteData, rows: Ints) -> list[Flags]:
        if not task.labelled:
            per_class, places = self._suite.labelled_per_class, np.arange(len(rows))
            seeds = self._bench.seeds(self._suite.trials)
            draws = (
                sample_by_class(site.labels, per_class, np.random.default_rng([seed, 1])) for seed in seeds
            )
            return [np.isin(places, draw) for draw in draws]
        if strays := sorted({row for trial in task.labelled for row in trial} - set(rows.tolist())):
            raise InputError(
                f"The task {task.name} labels row {strays[0]}, which its target lacks. Count from 0."
            )
        return [
            np.isin(rows, trial) for trial in task.labelled[: self._trial_count(task, len(task.labelled))]
        ]

    def _trial_count(self, task: TaskDeclaration, fixed: int) -> int:
        if (self._bench.trials or 0) > fixed:
            raise InputError(
                f"The task {task.name} has only {fixed} fixed splits. Give --trials {fixed} or less."
            )
        return self._bench.trials or fixed
