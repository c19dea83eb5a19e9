"""Accuracy from 1 to 50 labels a class, on features and on tables, beside ordinary classifiers."""

from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.preparation import fit_plain
from fedcwan.common.reading import site_from_arrays
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.bench.experiments._studies import (
    federated_trial,
    mean_of,
    read_labelled,
    run_grouped,
    split_of,
)
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.scoring import accuracy
from fedcwan.simulations.bench.tables import Cell, Table
from fedcwan.simulations.bench.tasks import Split
from fedcwan.simulations.pooled.cwan import run_cwan

# Each target, and sources that share no column with it.
FILES = {
    "office_caltech10/amazon_surf": ("office_caltech10/dslr_googlenet", "office_caltech10/webcam_googlenet"),
    "office_caltech10/caltech_resnet50": ("office_caltech10/dslr_surf", "office_caltech10/webcam_surf"),
    "reuters/german": (),
}
METHODS = ("federated", "cwan", "logistic regression", "gradient boosting")


def tables() -> dict[str, tuple[Floats, Ints]]:
    rng = np.random.default_rng(0)
    cancer, diagnoses = datasets.load_breast_cancer(return_X_y=True)
    inputs, outputs = datasets.make_friedman1(4000, random_state=0)
    steps = rng.standard_normal((4000, 12))
    return {
        "digits": datasets.load_digits(return_X_y=True),
        "breast cancer": (cancer, diagnoses),
        "breast cancer + 500 noise columns": (
            np.hstack([cancer, rng.standard_normal((len(cancer), 500))]),
            diagnoses,
        ),
        "5 useful columns of 200": datasets.make_classification(
            4000, 200, n_informative=5, n_redundant=0, n_classes=3, n_clusters_per_class=1, random_state=0
        ),
        "Friedman's function": (inputs, (outputs > np.median(outputs)).astype(int)),
        "threshold rules": (
            steps,
            ((steps[:, 0] > 0.5) ^ (steps[:, 1] > -0.5) | (steps[:, 2] > 1)).astype(int),
        ),
    }


def trial(method: str, split: Split, seed: int) -> dict[str, Any]:
    target = split.problem.target
    if method == "federated":
        return federated_trial(split, seed)
    if method == "cwan":
        return {
            "accuracy": accuracy(run_cwan(split.problem, seed=seed).probabilities.argmax(axis=1), split.truth)
        }
    preparation, known = fit_plain(target), target.labels >= 0
    rows = preparation.encode(target.values) if preparation.kind == "table" else preparation(target.values)
    if method == "gradient boosting":
        classifier = HistGradientBoostingClassifier(random_state=seed)
    else:
        # Rows of unit length need a weaker penalty than standardised columns.
        classifier = LogisticRegression(C=1 if preparation.kind == "table" else 30, max_iter=1000)
    return {
        "accuracy": accuracy(classifier.fit(rows[known], target.labels[known]).predict(rows), split.truth)
    }


def run(bench: Bench) -> list[Table]:
    studies: dict[str, tuple[SiteData, list[SiteData]]] = {
        name: (read_labelled(bench, f"{name}.npz"), [read_labelled(bench, f"{file}.npz") for file in sources])
        for name, sources in FILES.items()
        if bench.wants(name)
    }
    studies |= {
        name: (site_from_arrays(*pair, name=name)[0], [])
        for name, pair in tables().items()
        if bench.wants(name)
    }
    methods = bench.methods or METHODS
    calls = [
        ((name, count, method), (method, split_of(target, sources, count, seed), seed))
        for name, (target, sources) in studies.items()
        for count in (1, 10, 50, 500)
        if count <= 0.7 * np.bincount(target.labels).min()
        for method in methods
        # Trees take minutes on thousands of columns, and cannot split fewer than 40 rows.
        if method != "gradient boosting" or (count >= 50 and target.layout.width < 800)
        for seed in bench.seeds(5)
    ]
    results = run_grouped(bench, calls, trial)
    rows: list[list[Cell]] = [
        [
            name,
            count,
            *(mean_of(own) if (own := results.get((name, count, method))) else None for method in methods),
        ]
        for name, count in dict.fromkeys(key[:2] for key in results)
    ]
    return [Table("Accuracy by the number of labels", ["Target", "Labels per class", *methods], rows)]
