"""The same table, saved in every ordinary way."""

import csv
import gzip
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from reading.support import OPTIONS, assert_same, column, patients, read

from fedcwan.common.errors import InputError
from fedcwan.common.reading import ReadOptions, read_like

TABLE = patients(labelled=10)
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
SWAP_MARKS = str.maketrans(",.", ".,")


def text(sep=",", **changes):
    return TABLE.assign(**changes).to_csv(index=False, sep=sep)


def dates(form):
    return text(seen=pd.to_datetime(TABLE.seen).dt.strftime(form))


SAME = {
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "thousands": text(cost=TABLE.cost.map("{:,.2f}".format)),
    "thousands by points": TABLE.assign(
        cost=[f"{cost:,.2f}".translate(SWAP_MARKS) for cost in TABLE.cost]
    ).to_csv(index=False, sep=";", decimal=","),
    "thousands by spaces": text(cost=[f"{cost:,.2f}".replace(",", "\u202f") for cost in TABLE.cost]),
    "money": text(cost=[f"(${-cost:,.2f})" if cost < 0 else f"${cost:,.2f}" for cost in TABLE.cost]),
    "typeset minus": text(cost=[str(cost).replace("-", "−") for cost in TABLE.cost]),
    "byte order mark": "\ufeff" + CLEAN,
    "byte order mark and quotes": "\ufeff" + TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,,,,,,\n", 3) + ",,,,,,,\n\n",
    "title": "Patients, by label\n\n" + CLEAN,
    "padded title": "Patients;;;;;;;\nExported: 1,2,3;;;;;;;\n;;;;;;;\n" + text(";"),
    "export details": "label,discharge diagnosis\nrows,40\n\n" + CLEAN,
    "separator line": "sep=;\n" + text(";"),
    "group names": "Who,,Measures,,,,,\n" + CLEAN,
    "units": f"{HEADER}\n,years,mmHg,$,,,,\n{BODY}",
    "one unit": f"{HEADER}\n,-,-,$,,,,\n{BODY}",
    "header again": CLEAN.replace(BODY.splitlines()[20], f"{HEADER}\n{BODY.splitlines()[20]}"),
    "totals": CLEAN + f"Total,{TABLE.age.sum()},,,,,,\n",
    "row count": CLEAN + "\n(40 rows affected)\n",
    "separator after each line": CLEAN.replace("\n", ",\n"),
    "separator after each row": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "separator after the header": f"{HEADER},\n{BODY}",
    "spaces": text(";").replace(";", " ; "),
    "header case": f"{HEADER.upper().replace(' ', '_')}\n{BODY}",
    "value case": text(
        pain=[value.upper() if row % 3 else value for row, value in enumerate(TABLE.pain)],
        label=[" Healthy", "DISEASE.", *TABLE.label[2:]],
    ),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 2),
    "1.0 beside 1": text(age=[f"{age}.0" if age % 2 else str(age) for age in TABLE.age]),
    "true and false": text(smoker=TABLE.smoker == "yes"),
    "1 and 0": text(smoker=(TABLE.smoker == "yes").astype(int)),
    "Y and N": text(smoker=TABLE.smoker.str[0].str.upper()),
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "dotted dates": dates("%d.%m.%Y"),
    "month names": dates("%d %b %Y"),
    "midnight": dates("%Y-%m-%dT00:00:00Z"),
    "serial dates": text(seen=(pd.to_datetime(TABLE.seen) - pd.Timestamp("1899-12-30")).dt.days),
    "columns reversed": TABLE.iloc[:, ::-1].to_csv(index=False),
    "pandas index": TABLE.to_csv(),
    "NA for no label": TABLE.to_csv(index=False, na_rep="NA"),
}


@pytest.mark.parametrize("way", SAME)
def test_gives_the_same_as_a_clean_file(save, way):
    clean, path = read(save(CLEAN)), save(SAME[way])
    assert_same(read(path), clean)
    [new] = read_like(path, clean.layout, ReadOptions())
    np.testing.assert_allclose(new.values, clean.values, rtol=1e-12)
    assert new.ids == clean.ids


def test_the_clean_file_is_read_as_it_is_written(save):
    clean = read(save(CLEAN))
    assert clean.ids == tuple(TABLE.id)
    assert clean.classes == ("disease", "healthy")
    assert clean.labels.tolist() == [1, 0] * 5 + [-1] * 30
    assert column(clean, "cost").tolist() == TABLE.cost.tolist()
    assert column(clean, "pain").tolist() == TABLE.pain.map({"mild": 0, "none": 1}).fillna(2).tolist()
    assert column(clean, "smoker").tolist() == (TABLE.smoker == "yes").tolist()


def test_other_formats_give_the_same(save, tmp_path):
    clean = read(save(CLEAN))
    typed = TABLE.assign(
        seen=pd.to_datetime(TABLE.seen), smoker=TABLE.smoker == "yes", pain=TABLE.pain.astype("category")
    )
    typed.set_index(np.arange(40)[::-1] ** 2).to_parquet(tmp_path / "table.parquet")
    typed.to_excel(tmp_path / "table.XLSX", index=False, startrow=2, startcol=1, engine="openpyxl")
    for path in (
        tmp_path / "table.parquet",
        tmp_path / "table.XLSX",
        save(gzip.compress(CLEAN.encode()), ".csv.gz"),
    ):
        assert_same(read(path), clean)


def test_a_file_of_many_batches_gives_the_same(save):
    copies = 3000
    table = pd.concat([TABLE.astype({"age": object})] * copies, ignore_index=True)
    table.loc[len(table) - 1, "age"] = "unknown"
    path, clean = save(table), read(save(CLEAN))
    expected = np.tile(clean.values, (copies, 1))
    expected[-1, 0] = np.nan
    np.testing.assert_array_equal(read(path).values, expected)
    chunks = list(read_like(path, clean.layout, ReadOptions()))
    assert len(chunks) > 1
    np.testing.assert_array_equal(np.vstack([chunk.values for chunk in chunks]), expected)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(save, encoding):
    path = save(("Title\n\n" + CLEAN).encode(encoding))
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read(path)
    assert_same(read(path, replace(OPTIONS, encoding=encoding)), read(save(CLEAN)))


@pytest.mark.parametrize(
    ("content", "remedy", "setting", "value"),
    [
        ('x,label\n"1,234",a\n987,b\n', "--decimal", {"decimal": "."}, 1234),
        ("x;label\n1,234;a\n987;b\n", "--decimal", {"decimal": ","}, 1.234),
        ("x;label\n1.234;a\n987;b\n", "--decimal", {"decimal": ","}, 1234),
        ("x,label\n01/02/2024,a\n03/04/2024,b\n", "--dates", {"day_first": True}, 45323),
        ("x,label\n01/02/2024,a\n03/04/2024,b\n", "--dates", {"day_first": False}, 45293),
        ("x label\n3 a\n4 b\n", "--separator", {"separator": " "}, 3),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(save, content, remedy, setting, value):
    with pytest.raises(InputError, match=remedy):
        read(save(content), ReadOptions(), "source")
    assert read(save(content), ReadOptions(**setting)).values[0, 0] == value


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        ("", ".csv", "it is empty"),
        (HEADER, ".csv", "no rows"),
        (f"{HEADER}\n\n,,,,,,,\n", ".csv", "no rows"),
        (BODY, ".csv", "no header"),
        ("id,x,label\n1,2,5,a\n2,3,5,b\n", ".csv", "4 cells where the header has 3"),
        (CLEAN + "1,2,3\n", ".csv", "row 42 has 3 cells"),
        (CLEAN + "1;2;3;4;at rest;5;6;7\n", ".csv", "row 42 has 1 cells"),
        (CLEAN.replace('"', ""), ".csv", "9 cells where the header has 8"),
        (text(pain="mild").replace(",disease", ',"disease', 1), ".csv", "Close the quote"),
        (CLEAN, ".xlsx", "no workbook"),
        (CLEAN, ".parquet", "no Parquet"),
        (CLEAN, ".npz", "no .npz"),
        (CLEAN, ".mat", "damaged"),
        (CLEAN, ".xls", "Save it as"),
        (CLEAN, ".csv.gz", "cannot be read"),
        (gzip.compress(CLEAN.encode())[:-40], ".csv.gz", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_a_broken_file_is_refused_with_its_cause(save, content, suffix, message):
    with pytest.raises(InputError, match=f"north .*{message}"):
        read(save(content, suffix))


@pytest.mark.parametrize(
    "rows",
    [
        ["low,more,many", "low,2,4", "high,3,2"],
        ["partial,3,4", "partial,5,1", "total,6,2"],
        ["a,70 kg,170 cm", "b,80,180", "c,60,165"],
    ],
)
def test_a_row_is_not_taken_for_units_or_totals(save, rows):
    assert len(read(save("\n".join(["x,y,z", *rows])), ReadOptions()).labels) == 3


def test_a_cell_may_hold_lines_of_prose(save):
    note = "Seen twice.\nPale, tired, cold, thin, weak, slow, dizzy, sad, sore.\nHome."
    assert_same(read(save(text(note=[f"{note} {row}" for row in range(40)]))), read(save(CLEAN)))


def test_the_sheet_with_the_columns_is_taken_and_two_such_are_refused(save, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["label", "id"]}).to_excel(book, sheet_name="Notes", index=False)
        TABLE.to_excel(book, sheet_name="2023", index=False)
    assert_same(read(path), read(save(CLEAN)))
    with pd.ExcelWriter(path, mode="a") as book:
        TABLE[:30].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match=r"'2023', '2024'.*--sheet"):
        read(path)
    assert len(read(path, replace(OPTIONS, sheet="2024")).labels) == 30


def test_a_workbook_gives_ids_as_shown_and_numbers_as_stored(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "x", "y"], [7, 1.234, "2,5"], [12345678901234, 5.678, "3,25"]):
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "book.xlsx")
    data = read(tmp_path / "book.xlsx")
    assert data.ids == ("00007", "12345678901234")
    assert data.values.tolist() == [[1.234, 2.5], [5.678, 3.25]]
