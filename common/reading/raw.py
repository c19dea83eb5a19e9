"""A table as a file holds it: names, and batches of cells that have not been interpreted."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcwan.common.arrays import Ints
from fedcwan.common.errors import InputError
from fedcwan.common.reading import numbers
from fedcwan.common.reading.names import ANY_GAP, listed, name_key, tidy

# One array for each column.
Batch = list[pa.Array]

# The header must stand within this many rows of the top.
HEAD_ROWS = 60
_CELLS_FOR_DECIMAL_MARK = 50_000
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


@dataclass
class RawTable:
    names: list[str]
    batches: Iterator[Batch]
    # What a number such as 1.234 means if no other number tells. None refuses it.
    usual_decimal: str | None = "."
    # Grows while the batches are read.
    notes: list[str] = field(default_factory=list)

    def first_batch(self) -> Batch:
        """It stays among the batches."""
        if (first := next(self.batches, None)) is None:
            raise InputError("it has no rows. Give a table with rows below its header.")
        self.batches = chain([first], self.batches)
        return first

    def decimal_mark(self, columns: Sequence[int]) -> str | None:
        """Judged by these columns at the top of the file."""
        first = self.first_batch()
        rows = max(5, _CELLS_FOR_DECIMAL_MARK // max(1, len(columns)))
        sample = [first[column][:rows] for column in columns if numbers.is_text(first[column])]
        if mark := numbers.decimal_mark(sample):
            return mark
        has_commas = any(numbers.matches(cells, r"\d,\d{3}\b").any() for cells in sample)
        return None if has_commas else self.usual_decimal


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def known_names(row: Iterable[str], keys: set[str]) -> int:
    """Numbers do not count: they are most of a table's cells, and would match by chance."""
    return len(keys.intersection(name_key(cell) for cell in row if not _NUMBER.fullmatch(cell)))


def find_header(rows: Sequence[Sequence[str]], known: Sequence[str]) -> int:
    """The row that holds the most known names; failing that, the first that is as full as the table."""
    widths = [_filled(row) for row in rows]
    if not any(widths):
        raise InputError("it is empty. Export the table again.")
    keys, widest = {name_key(name) for name in known}, max(widths)
    hits = {index: known_names(row, keys) for index, row in enumerate(rows) if widths[index] > widest / 2}
    if any(hits.values()):
        return max(hits, key=lambda index: (hits[index], widths[index]))
    return next(index for index in hits if widths[index] >= widest - 1)


def split_head(rows: Sequence[Sequence[str]], known: Sequence[str]) -> tuple[list[str], int, list[str]]:
    """The column names, the index of the first row after the header, and notes on what was passed over."""
    header = find_header(rows, known)
    names = [tidy(cell) for cell in rows[header]]
    numeric = [name for name in names if _NUMBER.fullmatch(name)]
    is_counted = [name for name in names if name] == [str(index) for index in range(_filled(names))]
    is_known = {name_key(name) for name in known}.intersection(map(name_key, names))
    if len(numeric) > _filled(names) / 3 and not is_known and not is_counted:
        raise InputError(
            f"found no header: the first row holds {listed(names, 4)}. Put the columns' names above the rows."
        )
    above = sum(map(bool, map(_filled, rows[:header])))
    notes = [f"Passed over {above} line(s) above the header."] if above else []
    if _is_units(rows[header + 1 :]):
        return names, header + 2, [*notes, "Passed over a line of units below the header."]
    return names, header + 1, notes


def _is_units(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is like no other: it has no number, and words above columns of numbers."""
    if len(rows) < 2 or any(re.match(r"\W*\d", cell) for cell in rows[0]):
        return False
    filled = {place: cell for place, cell in enumerate(rows[0]) if name_key(cell) not in ANY_GAP}
    below = {place: [row[place] for row in rows[1:] if place < len(row)] for place in filled}
    if any(cell in below[place] for place, cell in filled.items()):
        return False
    words = [cell.strip() for place, cell in filled.items() if any(map(_NUMBER.fullmatch, below[place]))]
    if len(words) == 1:
        # One stray word in an ordinary row is no unit.
        return words[0][0] in "([" or (len(filled) == 1 and len(rows[-1]) > 2)
    return bool(words)


def _rows_of(batch: Batch, texts: Iterable[str]) -> Ints:
    """The rows that hold just these texts. The first column nearly always rules out every row."""
    rows = None
    for cells, text in zip(batch, texts, strict=True):
        same = pc.equal(pc.utf8_trim_whitespace(cells if rows is None else cells.take(rows)), text)
        rows = np.flatnonzero(np.asarray(same)) if rows is None else rows[np.asarray(same)]
        if not len(rows):
            break
    return np.empty(0, int) if rows is None else rows


def data_rows(batches: Iterable[Batch], names: Sequence[str], notes: list[str]) -> Iterator[Batch]:
    """Batches of text without blank rows, repeats of the header, and totals or remarks at the foot."""
    held = None
    for batch in batches:
        idle = np.concatenate([_rows_of(batch, [""] * len(names)), _rows_of(batch, names)])
        if len(idle):
            rows = np.delete(np.arange(len(batch[0])), idle)
            batch = [cells.take(rows) for cells in batch]
        if len(batch[0]):
            if held:
                yield held
            held = batch
    while held and len(held[0]) > 1 and (footer := _footer(held)):
        notes.append(f"Passed over a line below the table: {listed([footer])}.")
        held = [cells[:-1] for cells in held]
    if held:
        yield held


def _footer(batch: Batch) -> str | None:
    """The first cell of the last row, if that row is a total or a remark."""
    first, *others = (cells[-1].as_py().strip() for cells in batch)
    if _TOTAL.fullmatch(first):
        columns = (numbers.parse_numbers(cells, ".") for cells in batch)
        # At least the sum, because earlier batches count too.
        is_footer = any(len(c) > 2 and c[-1] >= 0.999 * np.nansum(c[:-1]) > 0 for c in columns)
    else:
        is_alone = len(others) > 1 and not any(others)
        is_footer = is_alone and " " in first and not numbers.matches(batch[0][-200:-1], r"\S \S").any()
    return first if is_footer else None
