"""What each privacy bound costs on real studies, and what it does to an attack on membership."""

from itertools import pairwise

import numpy as np
import pandas as pd

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.site_data import Kind
from fedcwan.simulations.bench.experiments import _membership, studies
from fedcwan.simulations.bench.experiments._multisite import draws
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table

EPSILONS = (1.0, 2.0, 4.0, 8.0, None)
# Of the largest partner.
SIZES = (0, 1000, np.inf)
# The rows of the two classes. The person is in the first.
SITES = {
    "50 rows": (25, 25),
    "200 rows": (100, 100),
    "1,000 rows": (500, 500),
    "A class of 8 among 200": (8, 192),
}
COLUMNS: dict[str, tuple[int, Kind]] = {
    "10 shared columns": (10, "table"),
    "500 shared columns": (500, "table"),
    "500 shared features": (500, "features"),
}


def run(bench: Bench) -> list[Table]:
    return [*_costs(bench), _attacks(bench)]


def _name(epsilon: float | None) -> str:
    return "exact" if epsilon is None else f"ε = {epsilon:g}"


def _costs(bench: Bench) -> list[Table]:
    cases = [
        (d, n) for d in draws(bench, 5) for n in studies.FEW_LABELS if d.shares_columns and d.can_label(n)
    ]
    keys = [{"study": d.study, "labels": n, "rows": max(len(s.labels) for s in d.sources)} for d, n in cases]
    trials = {
        _name(own): bench.map(studies.trial, [(studies.PRODUCT, *case, own) for case in cases])
        for own in EPSILONS
    }
    trials[studies.PEER] = bench.map(studies.trial, [(studies.PEER, *case, None) for case in cases])
    frames = {name: pd.DataFrame(map(dict.__or__, keys, own)) for name, own in trials.items()}
    means = {name: own.pivot_table("auroc", "study", "labels") for name, own in frames.items()}
    rows: list[list[Cell]] = []
    for name, own in frames.items():
        row: list[Cell] = [name, *means[name].mean().tolist(), float(means[name].mean().mean())]
        if name != studies.PEER:
            lead = Mean.of((means[name] - means[studies.PEER]).mean(axis=1))
            row += [
                lead,
                int(own["refused"].sum()),
                100 * own["accused"].sum() / max(own["partners"].sum(), 1),
            ]
        rows.append(row + [None] * (3 * (name == studies.PEER)))
    header = ["Sites' bound", *(f"{count} labels" for count in means["exact"]), "Mean", "Less the peer"]
    header += ["Runs refused", "Partners accused, %"]
    note = f"{len(cases)} runs a row. Each of {len(means['exact'])} studies counts once. The peer is exact."
    return [Table("AUROC under each privacy bound", header, rows, [note]), _by_size(frames)]


def _by_size(frames: dict[str, pd.DataFrame]) -> Table:
    exact = frames["exact"].query("labels == 0")
    rows: list[list[Cell]] = [
        [
            f"over {low:,}" if np.isinf(high) else f"up to {high:,}",
            len(own),
            *(float((own["auroc"] - frames[_name(bound)]["auroc"]).mean()) for bound in EPSILONS[:-1]),
        ]
        for low, high in pairwise(SIZES)
        if len(own := exact[exact["rows"].between(low, high, "right")])
    ]
    header = ["Rows of the largest partner", "Runs", *map(_name, EPSILONS[:-1])]
    return Table("Points of AUROC that the noise costs, with no labels", header, rows)


def _attacks(bench: Bench) -> Table:
    cases = [(name, epsilon) for name in COLUMNS for epsilon in (None, DEFAULTS.privacy.epsilon)]
    releases = 60 * len(bench.seeds(5))
    calls = [
        (sizes, *COLUMNS[name], epsilon, releases) for name, epsilon in cases for sizes in SITES.values()
    ]
    found = iter(bench.map(_membership.attack, calls))
    rows: list[list[Cell]] = [
        [f"{name}, {_name(epsilon)}", *(next(found)["auc"] for _ in SITES)] for name, epsilon in cases
    ]
    notes = [
        f"{releases} summaries a cell, of Gaussian rows. The attacker has the person's row and knows the "
        "population; 0.5 is a guess."
    ]
    return Table("AUC of telling whether a person was at the site", ["Site", *SITES], rows, notes, decimals=2)
