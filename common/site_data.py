"""One site's rows, as every reader hands them over."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from fedcwan.common.arrays import Ints, Matrix

# How the columns are scaled: each on its own (a table) or all alike (counts or deep features).
Kind = Literal["table", "features"]


class Column(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    # None for a column of numbers.
    categories: tuple[str, ...] | None = None


class Notation(BaseModel):
    """How a column's numbers were written, where that is other than as plain numbers."""

    model_config = ConfigDict(frozen=True)

    # A date is its serial number in a spreadsheet, and yes and no are 1 and 0.
    form: Literal["number", "yes/no", "date"] = "number"
    # The word after each number, such as "kg".
    unit: str = ""
    # None if no date showed its order.
    day_first: bool | None = None


PLAIN = Notation()


class Layout(BaseModel):
    """What the columns of `SiteData.values` mean. A model keeps it, to read new rows the same way."""

    model_config = ConfigDict(frozen=True)

    width: int
    # Empty for a matrix, whose columns have no names.
    columns: tuple[Column, ...] = ()
    id_column: str | None = None
    label_column: str | None = None
    notations: dict[str, Notation] = {}
    # Each column that was dropped as a copy, and the column that stands for it.
    copies: dict[str, str] = {}
    # The site's own names for columns and categories, and the study's.
    renamed_columns: dict[str, str] = {}
    renamed_categories: dict[str, dict[str, str]] = {}

    @property
    def category_counts(self) -> Ints:
        """Each column's number of categories, 0 for numbers."""
        counts = [len(column.categories or ()) for column in self.columns] or [0] * self.width
        return np.array(counts, dtype=np.int64)


class People(NamedTuple):
    """Whose each row is."""

    column: str
    # "" where it is unknown.
    keys: tuple[str, ...]

    def one_row_each(self, rows: Ints) -> Ints:
        """Returns one of these rows for each known person, by a lot that only their own rows affect.

        The first would be no fair choice: at a first visit, everyone may be well.
        """
        own: defaultdict[str, list[int]] = defaultdict(list)
        for row in rows.tolist():
            own[self.keys[row]].append(row)
        chosen = [found[zlib.crc32(key.encode()) % len(found)] for key, found in own.items() if key]
        return np.sort(np.array(chosen, dtype=np.intp))


@dataclass(frozen=True)
class SiteData:
    name: str
    # Rows by columns. A gap is NaN, a category is its index in `Column.categories`, and nothing is infinite.
    values: Matrix
    layout: Layout
    # Indices into `classes`, or UNLABELLED.
    labels: Ints
    classes: tuple[str, ...]
    ids: tuple[str, ...] | None = None
    # None lets the data decide.
    kind: Kind | None = None
    # What reading used, dropped and noticed, one line each.
    notes: tuple[str, ...] = ()
    people: People | None = None
    # At a private site no row may change how another is read, or how its names are paired with a study's.
    is_private: bool = False
    # There, the file's columns that were not read.
    unread_columns: tuple[str, ...] = ()

    def take(self, rows: Ints) -> Self:
        ids = None if self.ids is None else tuple(self.ids[row] for row in rows)
        people = self.people and self.people._replace(keys=tuple(self.people.keys[row] for row in rows))
        return replace(self, values=self.values[rows], labels=self.labels[rows], ids=ids, people=people)

    @property
    def distinct_rows(self) -> Ints | slice:
        """Rows of different people, for statistics that must not be one person's."""
        if self.people is None:
            return slice(None)
        unknown = [row for row, key in enumerate(self.people.keys) if not key]
        return np.union1d(self.people.one_row_each(np.arange(len(self.labels))), np.array(unknown, np.intp))
