"""Every built-in suite, on small files of the layout that its real data have."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from bench.clouds import cloud
from matplotlib.image import imread
from scipy.io import savemat

from fedcwan.simulations.bench import methods
from fedcwan.simulations.bench.experiments import figures, relevance
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.suite import built_in_suites, find_suite, published_scores
from fedcwan.simulations.bench.tasks import load_tasks
from fedcwan.simulations.pooled.cwan_training import Cwan


def cells(*arrays):
    row = np.empty((1, len(arrays)), dtype=object)
    for trial, array in enumerate(arrays):
        row[0, trial] = array
    return row


def write_like_real(path, per_class):
    values, labels = cloud(12, zlib.crc32(path.name.encode()), per_class=per_class, centres_seed=7)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        np.savez(path, X=values, y=labels, classes=["a", "b", "c"])
    elif path.name.startswith("Source_"):
        savemat(path, {"source_features": values, "source_labels": labels[:, None] + 1})
    elif path.name.startswith("Target_"):
        parts = {}
        for part, array in {"features": values, "labels": labels[:, None] + 1}.items():
            parts[f"training_{part}"] = cells(array[:9], array[-9:])
            parts[f"testing_{part}"] = cells(array[9:], array[:-9])
        savemat(path, parts)
    else:
        lines = (
            " ".join(
                [("C15", "CCAT", "E21")[label], *(f"{word + 1}:{row[word]}" for word in range(11, -1, -1))]
            )
            for row, label in zip(values, labels, strict=True)
        )
        path.write_text(" \n".join(lines) + " \n")


def fill(data, name):
    suite = find_suite(name, data)
    for file in {declared.file for task in suite.tasks for declared in (task.target, *task.sources)}:
        write_like_real(data / file, 60 if suite.aligned_rows else 12)
    return suite


@pytest.mark.parametrize("name", built_in_suites())
def test_it_runs_from_files_to_table(bench, data, tmp_path, name):
    suite = fill(data, name)
    assert all(methods.find_method(method) for method in suite.methods)
    assert bool(published_scores(suite)) == bool(suite.published)
    status, printed = bench(
        name, "--method", "source-average" if suite.same_columns else "svmt", "--trials", 2
    )
    assert status == 0, printed
    trials = np.loadtxt(
        tmp_path / "out" / f"{name}-trials.csv", delimiter=",", quotechar='"', skiprows=1, usecols=4
    )
    assert len(trials) == 2 * len(suite.tasks)
    # Two components or fewer hold 60% of these files' variance.
    assert trials.mean() > (60 if suite.pca_energy else 90)


def test_the_paper_s_figure_stands_beside_the_task_that_was_picked(bench, data):
    fill(data, "office31")
    assert "(23.9)" in bench("office31", "--method", "svmt", "--task", "amazon_surf", "--trials", 1)[1]


def test_sources_never_hold_a_translation_of_a_target_row(data, tmp_path):
    fill(data, "reuters")
    values, labels = cloud(12, 0, per_class=60)
    values[:, 0] = np.arange(len(values))
    for path in (data / "reuters").iterdir():
        np.savez(path, X=values, y=labels)
    for task in load_tasks(Bench(data, tmp_path, trials=1), "reuters"):
        problem = task.splits[0].problem
        assert all(set(s.values[:, 0]).isdisjoint(problem.target.values[:, 0]) for s in problem.sources)


def test_a_method_that_needs_labels_is_refused_without_them(bench, data):
    fill(data, "wamda-office31")
    status, printed = bench("wamda-office31", "--method", "cwan")
    assert (status, "needs target labels" in printed) == (2, True)


def test_relevance_lists_every_source(data, tmp_path):
    fill(data, "wamda-office31")
    (table,) = relevance.run(Bench(data, tmp_path, trials=1, tasks=("dslr",), methods=("federated",)))
    assert [row[2] for row in table.rows] == ["amazon_resnet50", "webcam_resnet50"]
    assert max(row[3].value for row in table.rows) == 1


@pytest.mark.parametrize("figure", figures.FIGURES)
def test_each_figure_is_drawn(bench, data, tmp_path, monkeypatch, figure):
    fill(data, "office31")
    fill(data, "reuters")
    monkeypatch.setattr(figures, "CWAN", Cwan(steps=2, hidden_width=8))

    def brief(name):
        entry = methods.find_method(name)
        return entry if name == "dama" else entry._replace(method=replace(entry.method, steps=2))

    monkeypatch.setattr(figures, "find_method", brief)
    status, printed = bench("figures", "--task", figure, "--trials", 2)
    assert status == 0, printed
    colours = imread(tmp_path / "out" / f"{figure}.png")[..., :3]
    assert np.ptp(colours, axis=2).max() > 0.3
