"""`simulate` and `predict`, as a user calls them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reading.support import OPTIONS, patients, read

from fedcwan.common.errors import InputError
from fedcwan.common.reading import read_truth
from fedcwan.common.tables import Predicted, write_predictions, write_table

TARGET, NORTH, NEW = patients(labelled=6), patients(seed=1), patients(12, seed=2)


@pytest.fixture
def simulate(fedcwan, save, tmp_path):
    def run(target, source, *options):
        paths = [table if isinstance(table, str) else save(table) for table in (target, source)]
        arguments = ["--target", paths[0], "--source", f"north={paths[1]}", "--out", tmp_path / "run"]
        return fedcwan("simulate", *arguments, "--id", "id", *options)

    return run


@pytest.fixture
def predict(fedcwan, simulate, save, tmp_path):
    assert simulate(TARGET, NORTH)[0] == 0

    def run(table, *options):
        out = tmp_path / "new.csv"
        out.unlink(missing_ok=True)
        status, printed = fedcwan("predict", tmp_path / "run", save(table), "--out", out, *options)
        assert status == (0 if out.exists() else 2)
        return (None if status else pd.read_csv(out, dtype={"id": str})), printed

    return run


@pytest.mark.parametrize(
    ("target", "source", "options", "words"),
    [
        ("nowhere.csv", NORTH, [], ["nowhere.csv", "no such file"]),
        (TARGET, ".", [], ["north", "folder"]),
        (TARGET, NORTH, ["--label", "lable"], ["no column 'lable'", "Did you mean 'label'", "--label"]),
        (TARGET, NORTH.drop(columns="label"), [], ["north", "no column 'label'"]),
        (TARGET.drop(columns="id"), NORTH, [], ["target", "no column 'id'", "--id"]),
        (TARGET[["id", "age"]], NORTH[["cost", "label"]], [], ["no labelled row", "Label a few"]),
        (TARGET, NORTH.assign(label=""), [], ["north", "no labelled row"]),
        (TARGET.assign(label="a"), NORTH[["label"]].assign(label="a", x=NORTH.cost), [], ["one class"]),
        (TARGET, NORTH[:0], [], ["north", "no rows"]),
        (TARGET, b"", [], ["north", "empty"]),
        (
            TARGET,
            NORTH.assign(label=["cat", "dog"] * 20),
            [],
            ["north", "no class in common", "--rename-class"],
        ),
        (TARGET, NORTH.replace("disease", "Diseased"), [], ["Did you mean 'disease'"]),
        (TARGET, NORTH.to_csv().encode("cp1252"), [], ["north", "--encoding"]),
        (TARGET, NORTH, ["--encoding", "klingon"], ["'klingon' is no encoding"]),
        (TARGET, NORTH, ["--decimal", "x"], ["--decimal takes"]),
        (TARGET, NORTH, ["--rename-class", "x"], ["--rename-class takes OLD=NEW"]),
        (TARGET, NORTH, ["--encoding", "nroth=cp1252"], ["'nroth'", "'north'"]),
        (TARGET, NORTH, ["--drop", "north=pian"], ["north", "no column 'pian'"]),
    ],
)
def test_bad_input_gets_one_message(simulate, tmp_path, target, source, options, words):
    status, printed = simulate(target, source, *options)
    assert status == 2
    assert printed.count("Error: ") == 1
    assert all(word in printed for word in words), printed
    assert not (tmp_path / "run").exists()


def test_each_site_can_have_its_own_options(simulate, tmp_path):
    simulate(TARGET, NORTH)
    expected = (tmp_path / "run/predictions.csv").read_bytes()
    own = (
        NORTH.drop(columns="id")
        .rename(columns={"label": "Befund", "age": "Alter"})
        .replace("disease", "krank")
    )
    options = ["--encoding", "north=cp1252", "--label", "north=Befund", "--rename-column", "Alter=age"]
    options += ["--rename-class", "north=krank=disease", "--overwrite"]
    assert simulate(TARGET, own.to_csv(sep=";", decimal=",").encode("cp1252"), *options)[0] == 0
    assert (tmp_path / "run/predictions.csv").read_bytes() == expected


def test_predict_takes_columns_in_any_order_and_rows_one_by_one(predict):
    expected, _ = predict(NEW)
    assert expected.columns.tolist() == ["id", "prediction", "p_disease", "p_healthy"]
    assert expected.id.tolist() == NEW.id.tolist()
    assert predict(NEW.iloc[:, ::-1].drop(columns="label").assign(extra="x"))[0].equals(expected)
    assert predict(NEW.rename(columns={"age": "x"}), "--rename-column", "x=age")[0].equals(expected)
    assert predict(NEW[3:4])[0].iloc[0].equals(expected.iloc[3])
    assert predict(NEW.drop(columns="id"))[0].row.tolist() == list(range(1, 13))


def test_predict_names_a_missing_column_and_an_unseen_category(predict):
    result, printed = predict(NEW.drop(columns="cost"))
    assert result is None
    assert "lacks the column(s) 'cost'" in printed
    result, printed = predict(NEW.assign(pain="burning"))
    assert "In 'pain'" in printed
    assert "'burning'" in printed
    assert result.equals(predict(NEW.assign(pain=""))[0])


def test_predict_loses_no_file(fedcwan, simulate, save, tmp_path):
    simulate(TARGET, NORTH)
    run, new, old = tmp_path / "run", save(NEW), save("precious")
    broken = save(NEW.to_csv(index=False) + "1,2\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for arguments in (
        (new, "--out", old),
        (new, "--out", new, "--overwrite"),
        (new, "--out", run / "model.safetensors", "--overwrite"),
        (new, "--out", run, "--overwrite"),
        (broken, "--out", old, "--overwrite"),
    ):
        assert fedcwan("predict", run, *arguments)[0] == 2
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_predict_needs_no_heavy_library(simulate, save, tmp_path):
    simulate(TARGET, NORTH)
    arguments = ["predict", tmp_path / "run", save(NEW), "--out", tmp_path / "new.csv"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedcwan", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "sklearn", "flwr", "scipy"}


def test_the_truth_is_paired_by_id_or_else_by_place(save):
    full, target = patients(), read(save(TARGET))
    expected = tuple(full.label)
    shuffled = full.sample(frac=1, random_state=0).assign(id=lambda table: table.id.astype(int))
    assert read_truth(save(shuffled.replace("disease", "DISEASE")), target, OPTIONS) == expected
    assert read_truth(save(full.drop(columns="id")), target, OPTIONS) == expected
    for table, message in (
        (full[1:], f"lacks the id.*{full.id[0]}"),
        (full[1:].drop(columns="id"), "39 rows and the target has 40"),
        (TARGET, "labels none"),
        (full[::-1].drop(columns="id"), "contradicts 6 of"),
    ):
        with pytest.raises(InputError, match=message):
            read_truth(save(table), target, OPTIONS)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    plain = ["007", "-1", "+1.5", 'a "b", c', "two\nlines", "1e5", "é", "-"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"]
    ids, path = plain + formulas, tmp_path / "out.csv"
    expected = plain + [f"'{text}" for text in formulas]
    write_predictions(path, ["=x", "-1"], [Predicted(np.resize([1.0, 0, 0, 1], (len(ids), 2)), ids)], "=id")
    table = pd.read_csv(path, dtype=str)
    assert table.columns.tolist() == ["'=id", "prediction", "p_=x", "p_-1"]
    assert (table["'=id"].tolist(), table.prediction[:2].tolist()) == (expected, ["'=x", "-1"])
    write_table(path, ["id", "n"], [(text, -2) for text in ids])
    assert pd.read_csv(path, dtype=str).to_dict("list") == {"id": expected, "n": ["-2"] * len(ids)}
