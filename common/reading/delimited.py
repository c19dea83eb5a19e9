"""CSV, TSV and their kin."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from fedcwan.common.errors import InputError
from fedcwan.common.limits import check_size
from fedcwan.common.reading.names import listed
from fedcwan.common.reading.numbers import matches
from fedcwan.common.reading.options import ReadOptions
from fedcwan.common.reading.raw import HEAD_ROWS, Batch, RawTable, data_rows, find_header, split_head

_SEPARATORS = ",;\t|"
_REMARK = re.compile(r"#.*|[^;\t|]*\w \w[^;\t|]*")
_HEAD_CHARACTERS = 1 << 23


def open_delimited(path: Path, options: ReadOptions, *, whole: bool) -> RawTable:
    """`whole` says that all rows will be held at once, so the limit on rows applies."""
    try:
        encoding = codecs.lookup(options.encoding).name.removesuffix("-sig")
        with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as stream:
            head = stream.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"{options.encoding!r} is no encoding. Try --encoding cp1252 or utf-16.") from None
    except UnicodeError:
        raise _other_encoding(options.encoding) from None
    if head[:1000].count("\0") > len(head[:1000]) / 4:
        raise _other_encoding(options.encoding)
    lines = list(islice(io.StringIO(head, newline=""), HEAD_ROWS))
    # Judged by the file's size, so that a refusal comes at once. Later rows may be longer, hence the half.
    rows_at_least = head.count("\n") * path.stat().st_size // max(1, 2 * len(head.encode(encoding)))
    columns_at_least = max("".join(lines).count(mark) for mark in _SEPARATORS) // max(1, len(lines))
    check_size(rows_at_least if whole else 0, columns_at_least, table=True)
    separator = options.separator or _sniff(lines, options.header_names)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line_ends = [], []
    # The head may end inside a quoted cell, which then seems endless.
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            line_ends.append(reader.line_num)
    names, first_row, notes = split_head(rows, options.header_names)
    check_size(0, len(names), table=True)
    # A separator may end the header's line and not the rows' lines, or the other way round.
    widths = Counter(len(row) for row in rows[first_row:] if len(row) > 1 or len(names) == 1)
    width = widths.most_common(1)[0][0] if widths else len(names)
    if not any(names[width:]) and not any(any(row[len(names) :]) for row in rows[first_row:]):
        names = (names + [""] * width)[: max(width, 1)]
    skipped = line_ends[first_row - 1]
    has_rows = head[sum(map(len, lines[:skipped])) :].strip()
    batches = _batches(path, encoding, separator, len(names), skipped, notes) if has_rows else iter(())
    # Where semicolons part the cells, 1.234 often means 1234.
    return RawTable(names, data_rows(batches, names, notes), None if separator == ";" else ".", notes)


def _other_encoding(encoding: str) -> InputError:
    return InputError(
        f"it is not {encoding.upper()} text. Name its encoding with --encoding (cp1252 for most Windows "
        'exports, utf-16 for "Unicode text"), or save it as CSV UTF-8.'
    )


def _sniff(lines: Sequence[str], known: Sequence[str]) -> str:
    # A title would mislead the sniffer, and so would whatever stands in quotes.
    header = find_header([re.split(f"[{_SEPARATORS}]", line) for line in lines], known)
    text = re.sub(r'"[^"]*"|[^\n\r,;\t|"]+', "x", "".join(lines[header : header + 12]))
    sample = [line for line in text.replace('"', "").splitlines() if line.strip("x")]
    for count in (len(sample), 2, 1):
        with suppress(csv.Error):
            return csv.Sniffer().sniff("\n".join(sample[:count]), _SEPARATORS).delimiter
    return ","


def _batches(
    path: Path, encoding: str, separator: str, width: int, skipped: int, notes: list[str]
) -> Iterator[Batch]:
    misfits = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f" \t\x1a\xa0`{separator}"):
            return "skip"
        if row.actual_columns == 1 and width > 2 and _REMARK.fullmatch(row.text) and len(notes) < 20:
            notes.append(f"Passed over a line that is no row: {listed([row.text])}.")
            return "skip"
        misfits.append(row)
        return "error"

    columns = [str(index) for index in range(width)]
    try:
        with pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                column_names=columns,
                skip_rows=skipped,
                encoding=encoding,
                use_threads=False,
                block_size=min(max(1 << 22, width << 13), 1 << 26),
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=judge),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        ) as reader:
            for batch in reader:
                _check_quotes(batch.columns, separator)
                yield batch.columns
    except (pa.ArrowInvalid, UnicodeError) as error:
        if misfits:
            row = misfits[0]
            raise InputError(
                f"row {row.number} has {row.actual_columns} cells where the header has {width}: "
                f"{listed([row.text])}. Give every row all its cells and put quotes around a cell that "
                f"holds {separator!r}; if that is not the separator, give --separator."
            ) from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise _other_encoding(encoding) from None
        raise InputError("its rows cannot be told apart. Look for a quote that is never closed.") from None


def _check_quotes(batch: Batch, separator: str) -> None:
    """A quote that is never closed makes one cell of the rows below it."""
    # Prose has a space after its commas.
    mark, marks = rf"\x{{{ord(separator):x}}}", min(max(len(batch) - 1, 2), 8)
    whole_row = rf"\n[^\n{mark}]*({mark}([^ \n{mark}][^\n{mark}]*)?){{{marks}}}({mark}|\r?\n|$)"
    for cells in batch:
        content = cells.buffers()[2]
        if content and b"\n" in content.to_pybytes() and (rows := matches(cells, whole_row)).any():
            start = listed([cells[rows.argmax()].as_py()])
            raise InputError(f"the cell {start} runs over whole rows. Close the quote that opens it.")
