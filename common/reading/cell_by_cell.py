"""Reads a private site's table, where no row may change how another is read.

The study and the header say which columns are used and what they hold. Nothing is judged by the cells.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.common.limits import MAX_CATEGORIES
from fedcwan.common.reading import numbers
from fedcwan.common.reading.cells import Cells, Grid, distinct
from fedcwan.common.reading.columns import Coded
from fedcwan.common.reading.context import about
from fedcwan.common.reading.labels import group_spellings
from fedcwan.common.reading.names import find_all, listed
from fedcwan.common.reading.raw import RawTable
from fedcwan.common.site_data import PLAIN, Column, Layout, Notation
from fedcwan.common.study import Study


def fixed_decimal(raw: RawTable, places: Sequence[int]) -> str | None:
    """Returns the mark that goes with the file's separator. The cells can only put it in doubt, as None."""
    usual = raw.usual_decimal or ","
    return usual if raw.decimal_mark(places) == usual else None


def shared_places(names: Sequence[str], places: Sequence[int], study: Study) -> dict[int, Column]:
    """Returns the shared column at each of those places that has one."""
    own = [names[place] for place in places]
    found = zip(study.shared_columns, find_all((c.name for c in study.shared_columns), own), strict=True)
    shared = {places[at]: column for column, at in found if at is not None}
    if len(set(own)) < len(own) and (twice := [names[at] for at in shared if own.count(names[at]) > 1]):
        raise InputError(f"two columns are named {twice[0]!r}. Rename or remove one.")
    return shared


def code_cells(
    grid: Grid, names: Sequence[str], wanted: Mapping[int, Column], day_first: bool | None
) -> tuple[Layout, list[str]]:
    """Writes over the grid, whose columns are those at the `wanted` places."""
    columns, notes = [], []
    for index, (place, column) in enumerate(wanted.items()):
        cells = grid.take(index)
        with about(f"in column {names[place]!r},"):
            coded = _categories(cells, column.categories) if column.categories else _numbers(cells, day_first)
        grid.numbers[:, index] = coded.values
        columns.append(Column(name=names[place], categories=coded.categories))
        if unit := coded.notation.unit:
            notes.append(f"In {names[place]!r}, numbers were read without their unit: {listed([unit])}.")
        if coded.unread:
            notes.append(f"In {names[place]!r}, read as gaps: {listed(coded.unread, 3)}.")
    return Layout(width=len(columns), columns=tuple(columns)), notes


def _categories(cells: Cells, known: Sequence[str]) -> Coded:
    texts, indices = cells.as_texts()
    names, places = group_spellings(texts, np.bincount(indices, minlength=len(texts)), known)
    if len(names) > 100 * MAX_CATEGORIES:
        raise InputError(f"the study has categories, and this has {len(names):,} values. Give it to --drop.")
    return Coded(np.where(places < 0, np.nan, places)[indices], names)


def _numbers(cells: Cells, day_first: bool | None) -> Coded:
    """A word may be yes or no, a date, or a number with a unit."""
    units: list[str] = []
    if len(cells.words):
        units = _units(cells)
        readings = [numbers.parse_numbers(cells.quantities[0].fill_null(""), cells.decimal)]
        readings.append(cells.meanings(Notation(form="yes/no")))
        if numbers.look_like_dates(cells.words).any():
            # Dates such as 1.2.2024 need no evidence of their order, so none may overturn it.
            if day_first is None and numbers.matches(cells.words, r"^\d\d?\. ?\d\d?\. ?\d\d").any():
                day_first = True
            readings.append(cells.meanings(Notation(form="date", day_first=day_first)))
        meanings = np.fmax.reduce(readings)[cells.word_indices]
        cells.numbers[cells.word_rows] = meanings
        is_left = np.isnan(meanings)
        words, indices = distinct(cells.words.take(cells.word_indices[is_left]))
        cells = replace(cells, words=words, word_rows=cells.word_rows[is_left], word_indices=indices)
    values, unread = cells.as_numbers(PLAIN)
    return Coded(values, notation=Notation(unit=", ".join(units)), unread=tuple(unread))


def _units(cells: Cells) -> list[str]:
    units, places = distinct(cells.quantities[1].fill_null(""))
    is_common = pa.array(np.bincount(places, cells.word_counts) >= DEFAULTS.min_rows)
    if len(common := [unit for unit in units.filter(is_common).to_pylist() if unit]) > 1:
        raise InputError(f"numbers have several units: {listed(common, 3)}. Convert them to one.")
    return [unit for unit in units.to_pylist() if unit]
