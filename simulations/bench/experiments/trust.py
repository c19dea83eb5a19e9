"""Whether a bad source is found, what it costs, and whether clean ones are left alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fedcwan.common.messages import Reply, Summary
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.bench.experiments._studies import (
    federated_trial,
    gain,
    percentage,
    run_grouped,
    tasks_and_hospitals,
    with_sources,
)
from fedcwan.simulations.bench.runner import Bench, Result
from fedcwan.simulations.bench.tables import Cell, Table
from fedcwan.simulations.bench.tasks import Split

Spoiler = Callable[[SiteData, np.random.Generator], SiteData]
CLASS_FAULTS = {"classes_swapped", "classes_scrambled", "contradicted"}


def noise(site: SiteData, rng: np.random.Generator) -> SiteData:
    """The same columns, each in a random order of its own."""
    return replace(site, values=rng.permuted(site.values, axis=0))


def shuffled(site: SiteData, rng: np.random.Generator) -> SiteData:
    return replace(site, labels=rng.permutation(site.labels))


def half_wrong(site: SiteData, rng: np.random.Generator) -> SiteData:
    count = len(site.classes)
    shifts = rng.integers(1, count, len(site.labels)) * (rng.random(len(site.labels)) < 0.5)
    return replace(site, labels=(site.labels + shifts) % count)


def scrambled(site: SiteData, rng: np.random.Generator) -> SiteData:
    """No class keeps its name."""
    cycle = rng.permutation(len(site.classes))
    return replace(site, labels=np.roll(cycle, 1)[np.argsort(cycle)][site.labels])


def boast(name: str, reply: Reply) -> Reply:
    if not (name.startswith("bad") and isinstance(reply, Summary)):
        return reply
    return reply.model_copy(
        update={"row_counts": 1000 * reply.row_counts, "recall": np.ones_like(reply.recall)}
    )


# Each case's spoiled copies of good sources.
CASES: dict[str, tuple[Spoiler, ...]] = {
    "none": (),
    "pure noise": (noise,),
    "shuffled labels": (shuffled,),
    "half the labels wrong": (half_wrong,),
    "scrambled class map": (scrambled,),
    "a bad majority": (noise, shuffled, half_wrong, scrambled),
    "a liar": (shuffled,),
}


def spoiled_trial(split: Split, seed: int, case: str, draw: int) -> dict[str, Any]:
    good, rng = split.problem.sources, np.random.default_rng([draw, 3])
    originals = [good[(seed + at) % len(good)] for at in range(len(CASES[case]))]
    bad = [replace(CASES[case][at](site, rng), name=f"bad{at}") for at, site in enumerate(originals)]
    result = federated_trial(with_sources(split, [*good, *bad]), seed, boast if case == "a liar" else None)
    can_tell = len(split.problem.study.classes) > 30 or bool(split.problem.study.shared_columns)
    return result | {"original": originals[0].name if originals else None, "can_tell_classes": can_tell}


def run(bench: Bench) -> list[Table]:
    splits = list(enumerate(tasks_and_hospitals(bench, 4)))
    calls = [
        ((group, case), (split, seed, case, at)) for case in CASES for at, (group, seed, split) in splits
    ]
    results = run_grouped(bench, calls, spoiled_trial)
    rows = [
        [case, group, len(own), *_rates(case, own), gain(own, results[group, "none"])]
        for (group, case), own in results.items()
    ]
    header = [
        "Bad source",
        "Studies",
        "Runs",
        "Excluded, %",
        "Below its clean self, %",
        "Class fault named, %",
    ]
    header += ["Clean sources excluded, %", "Change in accuracy"]
    notes = [
        "A bad source is a spoiled copy of a good one. A liar has shuffled labels, and claims perfect "
        "recall on 1,000 times its rows. Class faults are counted with 31 classes or shared columns."
    ]
    return [Table("Bad sources added to good ones", header, rows, notes)]


def _rates(case: str, results: list[Result]) -> list[Cell]:
    clean = percentage(
        source["status"] == "excluded"
        for result in results
        for name, source in result["sources"].items()
        if not name.startswith("bad")
    )
    if len(CASES[case]) != 1:
        return [None, None, None, clean]
    bad = [(result["sources"]["bad0"], result) for result in results]
    named = [
        bool(CLASS_FAULTS & set(source["flags"])) for source, result in bad if result["can_tell_classes"]
    ]
    return [
        percentage(source["status"] == "excluded" for source, _ in bad),
        percentage(
            source["weight"] < result["sources"][result["original"]]["weight"] for source, result in bad
        ),
        percentage(named) if named else None,
        clean,
    ]
