"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa

from fedcwan.common.errors import InputError
from fedcwan.common.reading.names import find_all, listed, name_key, number_text
from fedcwan.common.reading.options import ReadOptions
from fedcwan.common.reading.raw import HEAD_ROWS, Batch, RawTable, data_rows, known_names, split_head

_CELLS_IN_BATCH = 500_000
# XML parsers raise kinds of SyntaxError.
_DAMAGE = (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError)


def open_workbook(path: Path, options: ReadOptions) -> RawTable:
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except _DAMAGE:
        raise _damaged() from None
    rows = _rows(_choose_sheet(book.worksheets, options))
    head = list(islice(rows, HEAD_ROWS))
    names, first_row, notes = split_head(head, options.header_names)
    batches = _batches(chain(head[first_row:], rows), len(names), book)
    return RawTable(names, data_rows(batches, names, notes), notes=notes)


def _damaged() -> InputError:
    return InputError("it is damaged, locked with a password or no workbook. Save it again as .xlsx or CSV.")


def _choose_sheet(sheets: list[Any], options: ReadOptions) -> Any:
    titles = [sheet.title for sheet in sheets]
    if options.sheet is not None:
        [place] = find_all([options.sheet], titles)
        if place is None:
            raise InputError(f"it has no sheet {options.sheet!r}. Give --sheet one of {listed(titles)}.")
        return sheets[place]
    scores, keys = {}, {name_key(name) for name in options.header_names}
    for sheet in sheets:
        if sheet.sheet_state == "visible" and (
            head := [row for row in islice(_rows(sheet), HEAD_ROWS) if row]
        ):
            scores[sheet] = max((known_names(row, keys) * (len(row) > 1)) for row in head)
    best = [sheet for sheet, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        fitting = listed(sheet.title for sheet in best)
        raise InputError(f"several sheets could hold the table: {fitting}. Name one with --sheet.")
    return (best or sheets)[0]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    text = number_text(value) if isinstance(value, float) else str(value)
    # A format such as 00000 shows an id's leading zeros.
    if text.isdecimal() and not cell.number_format.strip("0"):
        return text.zfill(len(cell.number_format))
    # A fourth decimal keeps 1.234 from being read as thousands.
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


def _rows(sheet: Any) -> Iterator[list[str]]:
    # Some programs record a wrong size.
    sheet.reset_dimensions()
    try:
        for cells in sheet.iter_rows():
            row = [_text(cell) for cell in cells]
            while row and not row[-1]:
                row.pop()
            yield row
    except _DAMAGE:
        raise _damaged() from None


def _batches(rows: Iterator[list[str]], width: int, book: Any) -> Iterator[Batch]:
    try:
        while block := list(islice(rows, max(100, _CELLS_IN_BATCH // width))):
            padded = ((row + [""] * width)[:width] for row in block)
            yield [pa.array(cells, pa.string()) for cells in zip(*padded, strict=True)]
    finally:
        book.close()
