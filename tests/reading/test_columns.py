"""Columns and labels as they come."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reading.support import OPTIONS, assert_same, column, names, patients, read

from fedcwan.common import limits
from fedcwan.common.errors import InputError
from fedcwan.common.reading import ReadOptions

ROWS = 60
TABLE = patients(ROWS)
RNG = np.random.default_rng(1)
NAN = np.nan


def with_column(save, name, cells, options=OPTIONS):
    return read(save(TABLE.assign(**{name: np.resize(np.array(cells, object), ROWS)})), options)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "NA", "n/a", "?", "-", "#DIV/0!", "NULL", "", "2"], [1.5, *[NAN] * 7, 2]),
        (["1", "inf", "-Infinity", "1e300", "2"], [1, NAN, NAN, NAN, 2]),
        (["pending", *["1", "2", "3"] * 20], [NAN, 1, 2, 3]),
        (["not measured", "not measured", "1", "2"], [NAN, NAN, 1, 2]),
        (["<5", "7", "9", "11", "20+"], [5, 7, 9, 11, 20]),
        (["70 kg", "81.5kg", "64"], [70, 81.5, 64]),
        (["45%", "7.5 %"], [0.45, 0.075]),
        (["Yes", "no", "1", "FALSE", "unknown"], [1, 0, 1, 0, NAN]),
    ],
)
def test_numbers_stay_numbers(save, cells, values):
    data = with_column(save, "x", cells)
    assert data.layout.columns[-1].categories is None
    np.testing.assert_allclose(column(data, "x")[: len(values)], values)


def test_a_stray_word_is_named(save):
    assert "In 'x', read as gaps: 'pending'." in with_column(save, "x", ["pending", *range(1, 9)]).notes


@pytest.mark.parametrize(
    "categories",
    [
        ("F", "M"),
        ("maybe", "no", "yes"),
        ("A+", "A-", "AB+"),
        ("+", "-"),
        ("1", "2", "3a", "3b"),
        ("0", "1", "2-5"),
        ("<5 years", ">5 years"),
        ("1-2", "21-30"),
        ("mild", "None"),
    ],
)
def test_categories_stay_apart(save, categories):
    assert with_column(save, "x", categories).layout.columns[-1].categories == categories


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", [""], "empty"),
        ("x", ["7", "7.0", ""], "the same in every row"),
        ("x", ["North", "north "], "the same in every row"),
        ("x", ["01/02/2024"], "the same in every row"),
        ("x", TABLE.age, "a copy of 'age'"),
        ("x", TABLE.age * 12, "a copy of 'age'"),
        ("x", TABLE.pain, "a copy of 'pain'"),
        ("x", [f"P-{row}" for row in range(ROWS)], "ids or free text"),
        ("x", ["none"] * 30 + [f"seen by Dr {row}" for row in range(30)], "ids or free text"),
        ("x", np.arange(ROWS) + 1000, "like an id"),
        ("x", RNG.permutation(ROWS) * 0.1, "like an id"),
        ("x", RNG.permutation(100)[:ROWS], "like an id"),
        ("x", np.arange(ROWS) // 2 + 900_000 * (np.arange(ROWS) % 2), "like an id"),
        ("x", RNG.integers(10**8, 10**9, ROWS), "like an id"),
        ("x", [f"{number:06d}" for number in RNG.integers(0, 10**6, ROWS)], "like an id"),
        ("PatientID", RNG.integers(0, 10**6, ROWS // 2 + 1), "like an id"),
        ("Record No.", RNG.integers(0, 10**6, ROWS), "like an id"),
    ],
)
def test_a_useless_column_is_dropped_and_named(save, name, cells, reason):
    data = with_column(save, name, cells)
    assert_same(data, read(save(TABLE)))
    assert any(note.startswith(f"Dropped as {reason}") and repr(name) in note for note in data.notes)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", RNG.permutation(200_000)[:ROWS]),
        ("platelets", np.sort(RNG.integers(150_000, 450_000, ROWS))),
        ("red cells", 1000 * (4000 + RNG.permutation(2000)[:ROWS])),
        ("body mass index", RNG.normal(25, 4, ROWS)),
        ("reynolds number", RNG.lognormal(8, 3, ROWS)),
        ("uric acid", RNG.normal(5, 1, ROWS)),
        ("ward_id", [1, 2, 3]),
    ],
)
def test_a_measurement_is_no_id(save, name, cells):
    assert name in names(with_column(save, name, cells))


def test_random_measurements_are_almost_never_taken_for_ids(save):
    spans = np.geomspace(20, 10**6, 1000)
    table = pd.DataFrame(RNG.normal(0, spans, (ROWS, len(spans))).round()).add_prefix("m")
    assert read(save(table), ReadOptions()).layout.width >= 998


def test_keep_and_drop_overrule(save):
    data = with_column(save, "dose", range(ROWS), replace(OPTIONS, keep=("dose",), drop=("AGE", "cost")))
    assert names(data) == ["blood pressure", "dose", "pain", "seen", "smoker"]
    with pytest.raises(InputError, match=r"no column 'agee'. Did you mean 'age'"):
        read(save(TABLE), replace(OPTIONS, drop=("agee",)))


def test_a_vetoed_column_is_never_interpreted(save):
    unclear = ["01/02/2024", "03/04/2024"]
    assert_same(with_column(save, "x", unclear, replace(OPTIONS, drop=("x",))), read(save(TABLE)))


def test_two_columns_of_one_name(save):
    assert_same(read(save(pd.concat([TABLE, TABLE.age], axis=1))), read(save(TABLE)))
    with pytest.raises(InputError, match="two columns are named 'age'"):
        read(save(pd.concat([TABLE, TABLE.age[::-1].reset_index(drop=True)], axis=1)))


@pytest.mark.parametrize(
    "cells", [TABLE.label.str[0], (TABLE.label == "disease") * 9 + RNG.random(ROWS)], ids=["text", "number"]
)
def test_a_column_that_gives_the_label_away_is_named(save, cells):
    leaky = TABLE.assign(outcome=cells).sort_values("label")
    assert [note for note in read(save(leaky)).notes if "away" in note] == [
        "Warning: 'outcome' alone gives the label away. "
        "If it is not known before the label is, leave it out with --drop."
    ]
    assert not any("away" in note for note in read(save(leaky[:49])).notes)


@pytest.mark.parametrize(
    ("cells", "classes", "labels"),
    [
        (["-1", "+1", "1", "", "1"], ("-1", "1"), [0, 1, 1, -1, 1]),
        (["10", "2.0", "2", " ", "1.000000e+01"], ("2", "10"), [1, 0, 0, -1, 1]),
        (["007", "010"], ("007", "010"), [0, 1]),
        (["Ill", "ill", "ill ", "?", "None"], ("ill", "None"), [0, 0, 0, -1, 1]),
    ],
)
def test_labels_as_they_come(save, cells, classes, labels):
    data = with_column(save, "label", cells)
    assert (data.classes, data.labels[: len(labels)].tolist()) == (classes, labels)


def test_a_site_can_map_its_names_to_the_studys(save):
    own = TABLE.rename(columns={"age": "Alter"}).assign(
        pain=TABLE.pain.map({"none": 0, "mild": 1}).fillna(2), label=TABLE.label.str[0]
    )
    options = replace(
        OPTIONS,
        rename_columns={"alter": "age"},
        rename_classes={"d": "disease", "H": "healthy"},
        rename_categories={"pain": {"0": "none", "1": "mild", "2": "sévère, at rest"}},
    )
    data, clean = read(save(own), options), read(save(TABLE))
    assert_same(data, clean)
    assert (data.layout.columns, data.classes) == (clean.layout.columns, clean.classes)


def test_only_a_target_may_lack_labels(save):
    path = save(TABLE.drop(columns="label"))
    assert read(path).classes == ()
    with pytest.raises(InputError, match="no column 'diagnosis'"):
        read(path, replace(OPTIONS, label="diagnosis"))
    with pytest.raises(InputError, match="no column 'label'"):
        read(path, role="source")
    with pytest.raises(InputError, match=r"north .* no labelled row"):
        read(save(TABLE.assign(label="")), role="source")


@pytest.mark.parametrize(
    ("limit", "things"),
    [
        ("MAX_ROWS", "rows"),
        ("MAX_TABLE_COLUMNS", "columns"),
        ("MAX_CELLS", "values"),
        ("MAX_CLASSES", "classes"),
    ],
)
def test_past_a_limit_comes_a_refusal(save, tmp_path, monkeypatch, limit, things):
    TABLE.to_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr(limits, limit, 1)
    for path in (save(TABLE), tmp_path / "table.parquet"):
        with pytest.raises(InputError, match=f"{things}.*the limit is 1"):
            read(path)


def test_a_huge_file_is_refused_by_its_size_alone(save):
    path = save("x,label\n" + "1,a\n" * 2_200_000)
    with path.open("r+b") as file:
        file.truncate(200_000_000)
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        read(path, ReadOptions())
