import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bench.clouds import cloud

from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Mean, Table, write_tables
from fedcwan.simulations.bench.tasks import load_tasks

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_method.py"
SUITE = """
methods = ["svmt"]
trials = 2
tasks = [{ name = "first", target = "target.npz", sources = ["north.npz", "south.npz"] }]
"""
PICKY = """
import numpy as np

class Picky:
    def fit_predict(self, data, *, seed, device):
        count = len(data.target.rows)
        return np.arange(count) % 3 if data.sources[0].name == "south" else np.zeros(count, int)

class Short:
    def fit_predict(self, data, *, seed, device):
        return [0]
"""


@pytest.fixture
def suite(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(SUITE)
    return path


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_without_a_suite_it_lists_them(bench):
    status, printed = bench()
    assert status == 0
    assert all(name in printed for name in ("office31", "figures", "sb-cdls"))


def test_the_example_runs_beside_a_built_in_method(bench, suite, tmp_path):
    status, printed = bench(suite, "--method", "svmt", "--method", f"{EXAMPLE}:NearestMean")
    assert status == 0, printed
    table = rows_of(tmp_path / "out" / "mine.csv")
    assert len(table) == 2
    assert all(float(row["Average"]) > 90 for row in table)
    assert len(rows_of(tmp_path / "out" / "mine-trials.csv")) == 4


def test_single_best_is_marked_and_takes_the_better_source(bench, suite, tmp_path, monkeypatch):
    (tmp_path / "picky.py").write_text(PICKY)
    monkeypatch.chdir(tmp_path)
    status, printed = bench(suite, "--method", "sb-picky:Picky")
    assert status == 0, printed
    assert "sb-picky:Picky ‡" in printed
    trials = rows_of(tmp_path / "out" / "mine-trials.csv")
    assert {(row["chosen source"], row["accuracy"]) for row in trials} == {("south", "100.0")}
    status, printed = bench(suite, "--method", "picky:Short")
    assert (status, "one class index for each" in printed) == (2, True)


def test_fixed_splits_hide_every_scored_label_and_give_the_gap(bench, data, tmp_path):
    task = {"name": "one", "target": {"file": "target.npz", "rows": list(range(59, 29, -1))}}
    task |= {"labelled": [[30, 31, 32], [57, 58, 59]], "reference": {"old": 80.0}}
    (data / "tasks.json").write_text(
        json.dumps([task | {"class_sizes": size} for size in ("even", "skewed")])
    )
    problem, truth = load_tasks(Bench(data, tmp_path), "tasks")[0].splits[1]
    assert problem.target.labels.tolist() == [2, 1, 0] + [-1] * 27
    assert truth.tolist() == [-1] * 3 + [2, 1, 0] * 9
    status, printed = bench("tasks", "--method", "svmt")
    assert status == 0
    assert "skewed class sizes" in printed
    gap = rows_of(tmp_path / "out" / "tasks-2.csv")[1]
    assert float(gap["old"]) == pytest.approx(float(gap["Average"]) - 80, abs=0.06)
    assert bench("tasks", "--trials", 3)[0] == 2


def test_a_suite_of_tables(bench, data, suite):
    for seed, name in enumerate(("target", "north", "south")):
        values, labels = cloud(6, seed, centres_seed=9)
        table = pd.DataFrame(values, columns=list("uvwxyz")).assign(kind=np.array(["p", "q", "r"])[labels])
        table.to_csv(data / f"{name}.csv", index=False)
    suite.write_text('label = "kind"' + SUITE.replace(".npz", ".csv"))
    assert bench(suite, "--method", "federated,source-average,sb-cdls", "--trials", 1)[0] == 0


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (SUITE, ["--method", "svm"], "no method 'svm'"),
        (SUITE, ["--method", "nowhere:Method"], "cannot be loaded"),
        (SUITE, ["--task", "second"], "The tasks are first"),
        (SUITE, ["--device", "tpu"], "no device 'tpu'"),
        (SUITE + "trails = 3", [], "trails"),
        (SUITE + "[", [], "not valid TOML"),
        (SUITE + "labelled_per_class = 20", [], "no row to score"),
        (SUITE.replace('"first"', '"first", labelled = [[60]]'), [], "labels row 60"),
        (SUITE.replace('"north.npz"', '{ file = "north.npz", rows = [60] }'), [], "from 0 to 59"),
        ('extends = "office31"', [], "faculty.cc.gatech.edu"),
        ('extends = "office32"', [], "extends 'office32'"),
    ],
)
def test_a_mistake_gets_one_clear_message(bench, suite, text, arguments, message):
    suite.write_text(text)
    status, printed = bench(suite, *arguments)
    assert status == 2
    assert message in printed


def test_tables_keep_names_as_text(tmp_path):
    rows = [["=1+a|b_c <i>50%\x1b", Mean.of([1.0, 3.0], published=2.5)], ["plain", Mean.of([4.0])]]
    write_tables([Table("Title", ["Method", "Task"], rows)], tmp_path, "t")
    assert r"| =1+a\|b_c \<i\>50%\\x1b | 2.0 ± 1.0 (2.5) |" in (tmp_path / "t.md").read_text("utf-8")
    assert r"b\_c $<$i$>$50\%\textbackslash{}x1b & 2.0 $\pm$ 1.0 (2.5) \\" in (tmp_path / "t.tex").read_text()
    first, second = rows_of(tmp_path / "t.csv")
    assert first["Method"].startswith("'=")
    assert (first["Task"], first["Task error"], first["Task published"]) == ("2.0", "1.0", "2.5")
    assert second["Task error"] == ""
