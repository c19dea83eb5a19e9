"""What vetting costs when all partners are sound, and what it catches when one or all are not."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.bench.experiments._multisite import Draw, draws, is_accused
from fedcwan.simulations.bench.experiments._stages import scores_from, summaries_of
from fedcwan.simulations.bench.experiments.trust import noise, shuffled
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table

LABELS = (0, 10, 50)
SOUND, ONE_SWAPPED, ALL_SWAPPED = "none", "one swapped", "all swapped"
SPOILERS = {"pure noise": noise, "shuffled labels": shuffled}


def swapped(site: SiteData, pair: list[str]) -> SiteData:
    names = dict(zip(pair, reversed(pair), strict=True))
    return replace(site, classes=tuple(names.get(name, name) for name in site.classes))


def trial(draw: Draw, count: int) -> dict[str, Any]:
    """Returns each case's figures. One of the partners is spoiled, or all are."""
    summaries, rng = summaries_of(draw, DEFAULTS.min_rows), np.random.default_rng([draw.seed, count])
    vetted, believed = (scores_from(draw, count, summaries, vetted=flag)["auroc"] for flag in (True, False))
    results = {SOUND: {"change": vetted - believed}}
    victim, pair = draw.sources[draw.seed % len(draw.sources)], rng.permutation(draw.classes)[:2].tolist()
    others = tuple(site for site in draw.sources if site is not victim)
    cases = {name: (others, [spoil(victim, rng)]) for name, spoil in SPOILERS.items()}
    cases[ONE_SWAPPED] = others, [swapped(victim, pair)]
    cases[ALL_SWAPPED] = (), [swapped(site, pair) for site in draw.sources]
    without = {len(rest): draw.scores(draw.run(count, rest)[0], count)["auroc"] for rest in (others, ())}
    for name, (rest, bad) in cases.items():
        probabilities, audit = draw.run(count, (*rest, *bad))
        entries = [entry for entry in audit.sources if entry.name == victim.name] if audit else []
        results[name] = {
            "change": draw.scores(probabilities, count)["auroc"] - without[len(rest)],
            "excluded": all(entry.status == "excluded" for entry in entries),
            "named": any(map(is_accused, entries)),
            "stopped": audit is None,
        }
    return {"cases": results}


def run(bench: Bench) -> list[Table]:
    calls = [
        (d, count) for d in draws(bench, 3) for count in LABELS if d.shares_columns and d.can_label(count)
    ]
    results = pd.DataFrame(
        {"case": case, "labels": count, "study": draw.study, **figures}
        for (draw, count), result in zip(calls, bench.map(trial, calls), strict=True)
        for case, figures in result["cases"].items()
    )
    rows: list[list[Cell]] = []
    for case in results["case"].unique():
        for count, own in results[results["case"] == case].groupby("labels"):
            rates = [
                100 * float(own[field].astype(float).mean()) for field in ("excluded", "named", "stopped")
            ]
            change = Mean.of(own.groupby("study")["change"].mean())
            rows.append([case, str(count), len(own), *([None] * 3 if case == SOUND else rates), change])
    header = ["Fault", "Labels", "Runs", "Excluded or stopped, %", "Fault named, %", "Run stopped, %"]
    notes = [
        "The change is against the same study without the spoiled partners; with no fault, against believing "
        "every partner. Two classes are swapped. A run that stops is scored as a uniform guess."
    ]
    return [Table("Vetting on real studies", [*header, "Change in AUROC"], rows, notes, decimals=2)]
