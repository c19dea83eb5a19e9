"""One site's rows, as every reader hands them over."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from fedcwan.common.arrays import Ints, Matrix

# How the columns are scaled: each on its own (a table) or all alike (counts or deep features).
Kind = Literal["table", "features"]


class Column(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    # None for a column of numbers.
    categories: tuple[str, ...] | None = None


class Layout(BaseModel):
    """What the columns of `SiteData.values` mean. A model keeps it, to read new rows the same way."""

    model_config = ConfigDict(frozen=True)

    width: int
    # Empty for a matrix, whose columns have no names.
    columns: tuple[Column, ...] = ()
    id_column: str | None = None
    label_column: str | None = None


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

    def take(self, rows: Ints) -> Self:
        ids = None if self.ids is None else tuple(self.ids[row] for row in rows)
        return replace(self, values=self.values[rows], labels=self.labels[rows], ids=ids)
