"""Four heart-disease hospitals, each in turn the target: with partners, alone, and with no labels."""

from fedcwan.simulations.bench.experiments._studies import (
    hospitals,
    mean_of,
    run_grouped,
    split_of,
    with_sources,
)
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Table

SETTINGS = ("with partners", "alone", "no labels")
METRICS = {"auroc": "AUROC", "balanced_accuracy": "Balanced accuracy"}


def run(bench: Bench) -> list[Table]:
    calls = []
    studies = {name: sites for name, sites in hospitals(bench).items() if bench.wants(name)}
    for name, (target, sources) in studies.items():
        for seed in bench.seeds(30):
            split = split_of(target, sources, 3, seed)
            splits = split, with_sources(split, ()), split_of(target, sources, 0, seed)
            calls += [((name, setting), (own, seed)) for setting, own in zip(SETTINGS, splits, strict=True)]
    results = run_grouped(bench, calls)
    results |= {
        ("mean", setting): [r for name in studies for r in results[name, setting]] for setting in SETTINGS
    }
    header = ["Target", *(f"{title}, {setting}" for title in METRICS.values() for setting in SETTINGS)]
    rows: list[list[Cell]] = [
        [name, *(mean_of(results[name, setting], metric) for metric in METRICS for setting in SETTINGS)]
        for name in (*studies, "mean")
    ]
    return [Table("Heart disease, 3 labels per class", header, rows, [f"{len(bench.seeds(30))} draws each."])]
