"""The gain over the target alone as sites share more columns, and when shared names mislead."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedcwan.common.reading import site_from_arrays
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.bench.experiments._studies import (
    HOSPITALS,
    data_file,
    dealt,
    gain,
    hospitals,
    mean_of,
    percentage,
    read_labelled,
    renamed,
    run_grouped,
    split_of,
    with_sources,
)
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table
from fedcwan.simulations.bench.tasks import Split

OVERLAPS = (0, 10, 25, 50, 100)
DRAWS = 30
NO_SHARING = "no shared columns"


def run(bench: Bench) -> list[Table]:
    heart = pd.concat(
        [pd.read_csv(data_file(bench, f"heart/{name}.csv")) for name in HOSPITALS], join="inner"
    )
    wholes = {
        "heart": site_from_arrays(heart.drop(columns="diagnosis"), heart["diagnosis"], name="heart")[0],
        "caltech_surf": read_labelled(bench, "office_caltech10/caltech_surf.npz"),
        "amazon_googlenet": read_labelled(bench, "office_caltech10/amazon_googlenet.npz"),
    }
    wholes = {name: whole for name, whole in wholes.items() if bench.wants(name)}
    return [_curve(bench, wholes), _misleading(bench, wholes), _contradiction(bench)]


def _dealt_split(whole: SiteData, overlap: int, seed: int) -> Split:
    target, *sources = dealt(whole, overlap / 100, np.random.default_rng(seed))
    return split_of(target, sources, 3, seed)


def _curve(bench: Bench, wholes: dict[str, SiteData]) -> Table:
    calls: list[tuple[tuple[str, int | None], tuple[Split, int]]] = []
    for name, whole in wholes.items():
        for seed in bench.seeds(DRAWS):
            calls.append(((name, None), (with_sources(_dealt_split(whole, 0, seed), ()), seed)))
            calls += [((name, overlap), (_dealt_split(whole, overlap, seed), seed)) for overlap in OVERLAPS]
    results = run_grouped(bench, calls)
    gains = {
        name: [gain(results[name, overlap], results[name, None]) for overlap in OVERLAPS] for name in wholes
    }
    _plot(gains).savefig(bench.out / "overlap.png")
    header = ["Data", "Accuracy alone", *(f"{overlap}% shared" for overlap in OVERLAPS)]
    rows: list[list[Cell]] = [[name, mean_of(results[name, None]), *gains[name]] for name in wholes]
    return Table(
        "Points of accuracy gained over the target alone", header, rows, ["Rows dealt among three sites."]
    )


def _plot(gains: dict[str, list[Mean]]) -> Figure:
    figure = Figure((6, 3.4), dpi=100, layout="constrained")
    panel = figure.subplots()
    for (name, means), marker in zip(gains.items(), "os^", strict=False):
        errors = [mean.error or 0 for mean in means]
        panel.errorbar(OVERLAPS, [mean.value for mean in means], errors, marker=marker, capsize=3, label=name)
    panel.axhline(0, color="grey", linewidth=0.8)
    panel.set(xlabel="Columns shared, %", ylabel="Gain over the target alone, points", xticks=OVERLAPS)
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    return figure


def _misleading(bench: Bench, wholes: dict[str, SiteData]) -> Table:
    calls = []
    for name, whole in wholes.items():
        for seed in bench.seeds(DRAWS):
            rng = np.random.default_rng([seed, 2])
            target, *sources = dealt(whole, 1, np.random.default_rng(seed))
            names = [column.name for column in target.layout.columns]
            numbered = [f"f{at}" for at in range(len(names))]
            cases = {
                "f0, f1, ... in each site's own order": (
                    renamed(target, numbered),
                    [renamed(source, rng.permutation(numbered).tolist()) for source in sources],
                ),
                "the target's names shuffled": (renamed(target, rng.permutation(names).tolist()), sources),
                "one column flipped at the target": (_flipped(target, rng), sources),
            }
            calls.append(((name, NO_SHARING), (_dealt_split(whole, 0, seed), seed)))
            calls += [((name, case), (split_of(*sites, 3, seed), seed)) for case, sites in cases.items()]
    results = run_grouped(bench, calls)
    rows: list[list[Cell]] = [
        [
            name,
            case,
            gain(own, results[name, NO_SHARING]),
            percentage(
                "columns_disagree" in s["flags"] for result in own for s in result["sources"].values()
            ),
        ]
        for (name, case), own in results.items()
        if case != NO_SHARING
    ]
    header = ["Data", "Fault", "Points over sharing no column", "Partners with columns dropped, %"]
    return Table("Misleading names", header, rows)


def _flipped(site: SiteData, rng: np.random.Generator) -> SiteData:
    column = rng.choice([at for at, column in enumerate(site.layout.columns) if column.categories is None])
    values = site.values.copy()
    values[:, column] = np.nanmax(values[:, column]) - values[:, column]
    return replace(site, values=values)


def _contradiction(bench: Bench) -> Table:
    calls = []
    # Switzerland has only 8 healthy patients.
    for target, sources in (sites for name, sites in hospitals(bench).items() if name != "switzerland"):
        swapped = [replace(source, labels=1 - source.labels) for source in sources]
        for seed in bench.seeds(DRAWS):
            for labels in (3, 10, 25):
                split = split_of(target, swapped, labels, seed)
                calls += [((labels, True), (split, seed)), ((labels, False), (with_sources(split, ()), seed))]
    results = run_grouped(bench, calls)
    rows: list[list[Cell]] = [
        [
            labels,
            percentage("contradict" in str(r["warnings"]) for r in own),
            gain(own, results[labels, False]),
        ]
        for (labels, has_partners), own in results.items()
        if has_partners
    ]
    header = ["Labels per class", "Runs that say so, %", "Points over the target alone"]
    return Table("Hospitals whose partners all have their classes swapped", header, rows)
