"""Studies that several experiments share, and the one trial that scores a federated run."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Ints, sample_by_class
from fedcwan.common.errors import InputError
from fedcwan.common.matching import class_indices, propose_study
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.common.site_data import Column, SiteData
from fedcwan.server.scoring import calibration_error, score
from fedcwan.simulations.bench.runner import Bench, Result
from fedcwan.simulations.bench.tables import Mean
from fedcwan.simulations.bench.tasks import Split, load_tasks
from fedcwan.simulations.federated import Tampering, run_federated
from fedcwan.simulations.problem import Problem

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
Key = TypeVar("Key", bound=Hashable)


def data_file(bench: Bench, name: str) -> Path:
    if not (path := bench.data / name).is_file():
        raise InputError(f"There is no {path}. docs/partners.md says where to get it.")
    return path


def read_labelled(bench: Bench, name: str, label: str = "label") -> SiteData:
    path = data_file(bench, name)
    return read_site(path, ReadOptions(label=label), name=path.stem, role="source")


def hospitals(bench: Bench) -> dict[str, tuple[SiteData, list[SiteData]]]:
    """Each hospital, with the other three."""
    sites = [read_labelled(bench, f"heart/{name}.csv", "diagnosis") for name in HOSPITALS]
    return {site.name: (site, [other for other in sites if other is not site]) for site in sites}


def tasks_and_hospitals(bench: Bench, trials: int) -> list[tuple[str, int, Split]]:
    """Each split with its group and its seed. The hospitals are few, so they get three times the draws."""
    tasks = load_tasks(replace(bench, trials=bench.trials or trials), "tasks")
    splits = [("tasks", seed, split) for task in tasks for seed, split in enumerate(task.splits)]
    draws = range(3 * (bench.trials or trials))
    return splits + [
        ("hospitals", seed, split_of(*sites, 3, seed))
        for sites in hospitals(bench).values()
        for seed in draws
    ]


def split_of(target: SiteData, sources: Sequence[SiteData], labels_per_class: int, seed: int) -> Split:
    kept = sample_by_class(target.labels, labels_per_class, np.random.default_rng([seed, 1]))
    return split_keeping(target, sources, kept)


def split_keeping(target: SiteData, sources: Sequence[SiteData], kept: Ints) -> Split:
    """Hides the labels of all of the target's rows but `kept`."""
    is_kept = np.isin(np.arange(len(target.labels)), kept)
    hidden = replace(target, labels=np.where(is_kept, target.labels, UNLABELLED))
    study = propose_study(hidden, sources)
    return Split(
        Problem(hidden, tuple(sources), study), np.where(is_kept, UNLABELLED, class_indices(target, study))
    )


def with_sources(split: Split, sources: Iterable[SiteData]) -> Split:
    target, sources = split.problem.target, tuple(sources)
    study = propose_study(target, sources, classes=split.problem.study.classes)
    return Split(Problem(target, sources, study), split.truth)


def renamed(site: SiteData, names: Sequence[str]) -> SiteData:
    categories = [column.categories for column in site.layout.columns] or [None] * site.layout.width
    columns = tuple(Column(name=name, categories=own) for name, own in zip(names, categories, strict=True))
    return replace(site, layout=site.layout.model_copy(update={"columns": columns, "copies": {}}))


def dealt(whole: SiteData, overlap: float, rng: np.random.Generator, sites: int = 3) -> list[SiteData]:
    """Deals the rows among sites. Each keeps all columns, and `overlap` of them have the same name at all."""
    width = whole.layout.width
    common = set(rng.permutation(width)[: round(overlap * width)].tolist())
    own_names = [column.name for column in whole.layout.columns] or [f"feature {at}" for at in range(width)]
    return [
        renamed(
            replace(whole.take(np.sort(rows)), name=f"site{number}"),
            [name if at in common else f"{name} at site {number}" for at, name in enumerate(own_names)],
        )
        for number, rows in enumerate(np.array_split(rng.permutation(len(whole.labels)), sites))
    ]


def federated_trial(split: Split, seed: int, tampering: Tampering | None = None) -> dict[str, Any]:
    outcome = run_federated(split.problem, seed=seed, tampering=tampering)
    scored, audit = split.truth >= 0, outcome.audit
    probabilities, truth = outcome.probabilities[scored], split.truth[scored]
    return {
        **score(probabilities, truth).model_dump(),
        "calibration_error": calibration_error(probabilities, truth),
        "verdict": audit.benefit.verdict,
        "estimate": audit.accuracy and audit.accuracy.model_dump(),
        "sources": {
            source.name: source.model_dump(include={"weight", "status", "flags"}) for source in audit.sources
        },
        "warnings": audit.warnings,
        "label_next": outcome.label_next,
    }


def run_grouped(
    bench: Bench,
    calls: Sequence[tuple[Key, Sequence[Any]]],
    trial: Callable[..., Mapping[str, Any]] = federated_trial,
) -> dict[Key, list[Result]]:
    """The results of each key's calls, in their order."""
    groups = defaultdict(list)
    for (key, _), result in zip(calls, bench.map(trial, [call for _, call in calls]), strict=True):
        groups[key].append(result)
    return dict(groups)


def gain(results: Sequence[Result], baseline: Sequence[Result], metric: str = "accuracy") -> Mean:
    return Mean.of(ours[metric] - theirs[metric] for ours, theirs in zip(results, baseline, strict=True))


def mean_of(results: Iterable[Result], metric: str = "accuracy") -> Mean:
    return Mean.of(result[metric] for result in results)


def percentage(flags: Iterable[bool]) -> float:
    return 100 * float(np.mean(list(flags)))
