"""A column's cells, parted into numbers and words, and coded as a layout says."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.reading import numbers
from fedcwan.common.reading.names import (
    ANY_GAP,
    GAP_WORDS,
    OTHER,
    TRUTH,
    name_key,
    number_text,
    renamed,
    tidy,
)
from fedcwan.common.site_data import Notation

# Beyond this a number is as good as infinite: its square would overflow.
_LARGEST = 1e150
# A spreadsheet's numbers for the days from 1908 to 2119. A smaller one could be a year.
_SERIAL_DATES = (3_000, 80_000)
# A number with a unit, or a bound such as <5 or 3+.
_QUANTITY = r"^(?:[<>≤≥]=?)?\s*(?P<number>[+-]?\d[\d.,]*)\+?\s*(?P<unit>[\pL°℃][^\s]*)?$"


def as_text(cells: pa.Array) -> pa.Array:
    """Cells of any type as text. Lists, bytes and the like are blank."""
    try:
        return cells.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.repeat("", len(cells))


def as_ids(cells: pa.Array) -> tuple[str, ...]:
    """As typed, but for spaces around them."""
    return tuple(pc.utf8_trim_whitespace(as_text(cells)).to_pylist())


def distinct(texts: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct texts, and each cell's index among them."""
    encoded = texts.dictionary_encode()
    return encoded.dictionary, np.asarray(encoded.indices)


@dataclass(frozen=True)
class Cells:
    # NaN where the cell is a word or a gap.
    numbers: Floats
    # The distinct words, the rows that hold a word, and which word each of these rows holds.
    words: pa.Array
    word_rows: Ints
    word_indices: Ints
    decimal: str | None = "."

    @classmethod
    def of_numbers(cls, values: Floats) -> Self:
        return cls(values, _NO_WORDS, _NO_ROWS, _NO_ROWS)

    @classmethod
    def parse(cls, cells: pa.Array, decimal: str | None, new_names: Mapping[str, str] | None = None) -> Self:
        kind = cells.type
        if pa.types.is_duration(kind):
            return cls.of_numbers(numbers.floats(cells.cast(pa.duration("s"), safe=False).cast(pa.int64())))
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            if not new_names:
                return cls.of_numbers(numbers.floats(cells))
            decimal = "."
        cells = as_text(cells)
        values = np.full(len(cells), np.nan) if new_names else numbers.plain_numbers(cells, decimal)
        rest = np.flatnonzero(np.isnan(values)).astype(np.int32)
        if not len(rest):
            return cls.of_numbers(values)
        texts, indices = distinct(cells.take(rest))
        texts = pc.utf8_trim_whitespace(texts)
        if new_names:
            texts = pa.array(renamed(texts.to_pylist(), new_names), pa.string())
        is_word = ~np.asarray(pc.is_in(pc.utf8_lower(texts), _GAPS))
        if is_word.any():
            parsed = numbers.parse_numbers(texts, decimal)
            values = values.copy()
            values[rest] = parsed[indices]
            is_word &= np.isnan(parsed)
        places, has_word = np.cumsum(is_word, dtype=np.int32) - 1, is_word[indices]
        return cls(values, texts.filter(is_word), rest[has_word], places[indices[has_word]], decimal)

    @cached_property
    def word_counts(self) -> Ints:
        return np.bincount(self.word_indices, minlength=len(self.words))

    @cached_property
    def quantities(self) -> tuple[pa.Array, pa.Array]:
        """The number and the unit in each word. Both are null if it has no such form."""
        number, unit = pc.extract_regex(self.words, _QUANTITY).flatten()
        return number, pc.utf8_lower(unit)

    def in_unit(self, unit: str) -> Flags:
        return np.asarray(pc.is_in(self.quantities[1], pa.array(["", unit])))

    def as_numbers(self, notation: Notation) -> tuple[Floats, list[str]]:
        """The values, and some of the texts that were read as gaps."""
        values, unread = self.numbers, []
        if notation.form == "date":
            no_date = (values < _SERIAL_DATES[0]) | (values > _SERIAL_DATES[1])
            unread = [number_text(number) for number in values[no_date][:3]]
            values = np.where(no_date, np.nan, values)
        if len(self.words):
            meanings = self.meanings(notation)
            values = values.copy()
            values[self.word_rows] = meanings[self.word_indices]
            strays = self.words.filter(np.isnan(meanings))[:20].to_pylist()
            unread += [word for word in strays if name_key(word) not in ANY_GAP]
        if (infinite := np.abs(values) > _LARGEST).any():
            unread.append(number_text(values[infinite][0]))
            values = np.where(infinite, np.nan, values)
        return values, unread

    def meanings(self, notation: Notation) -> Floats:
        """The number that each word stands for, or NaN."""
        if notation.form == "date":
            return numbers.parse_dates(self.words, numbers.date_order(self.words, notation.day_first))
        if notation.form == "yes/no":
            return np.array([TRUTH.get(name_key(word), np.nan) for word in self.words.to_pylist()], float)
        readable = pc.if_else(self.in_unit(notation.unit), self.quantities[0], "")
        return numbers.parse_numbers(readable, self.decimal)

    def as_texts(self) -> tuple[list[str], Ints]:
        """The distinct texts, numbers among them, and each row's index into them. The last is blank."""
        is_number = ~np.isnan(self.numbers)
        values, places = np.unique(self.numbers[is_number], return_inverse=True)
        texts = [*self.words.to_pylist(), *map(number_text, values), ""]
        indices = np.full(len(self.numbers), len(texts) - 1)
        indices[self.word_rows] = self.word_indices
        indices[is_number] = places + len(self.words)
        return texts, indices

    def as_categories(self, categories: Sequence[str]) -> tuple[Floats, list[str]]:
        """Each row's index into the categories, and the texts that are none of them."""
        texts, indices = self.as_texts()
        places = {name_key(category): place for place, category in enumerate(categories)}
        keys = [name_key(text) for text in texts]
        known, other = places.keys() | ANY_GAP, places.get(name_key(OTHER), np.nan)
        codes = np.array([places.get(key, np.nan if key in known else other) for key in keys], float)
        return codes[indices], [tidy(text) for text, key in zip(texts, keys, strict=True) if key not in known]


class Grid:
    """Gathers a table's batches. All numbers grow in one block, so a large table is never held twice."""

    def __init__(self, width: int, decimal: str | None) -> None:
        self.n_rows = 0
        self._decimal = decimal
        self._numbers = array("d")
        self._words: list[list[tuple[pa.Array, Ints, Ints]]] = [[] for _ in range(width)]

    def add(self, columns: Sequence[Cells]) -> None:
        for cells, parts in zip(columns, self._words, strict=True):
            if len(cells.words):
                parts.append((cells.words, cells.word_rows + self.n_rows, cells.word_indices))
        self._numbers.frombytes(np.array([cells.numbers for cells in columns]).T.tobytes())
        self.n_rows += len(columns[0].numbers)

    @cached_property
    def numbers(self) -> Floats:
        """Rows by columns. No batch can be added after this."""
        return np.asarray(self._numbers).reshape(self.n_rows, -1)

    def take(self, column: int) -> Cells:
        """A copy of the column, whose place in `numbers` is then free."""
        values, parts, self._words[column] = self.numbers[:, column].copy(), self._words[column], []
        if not parts:
            return Cells.of_numbers(values)
        texts, rows, indices = zip(*parts, strict=True)
        words, places = distinct(pa.concat_arrays(texts))
        starts = accumulate(map(len, texts), initial=0)
        shifted = np.concatenate([part + start for part, start in zip(indices, starts, strict=False)])
        return Cells(values, words, np.concatenate(rows), places[shifted], self._decimal)


_NO_WORDS = pa.array([], pa.string())
_NO_ROWS = np.empty(0, np.int32)
_GAPS = pa.array(sorted(GAP_WORDS))
