"""Codes new rows exactly as a model's layout says. No row's coding depends on another row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Floats
from fedcwan.common.errors import InputError
from fedcwan.common.reading.cells import Cells, as_ids
from fedcwan.common.reading.context import about
from fedcwan.common.reading.header import Header
from fedcwan.common.reading.names import OTHER, close_name, find_all, listed
from fedcwan.common.reading.options import ReadOptions
from fedcwan.common.reading.raw import RawTable
from fedcwan.common.site_data import PLAIN, Column, Layout, SiteData


def rows_like(raw: RawTable, layout: Layout, options: ReadOptions, name: str) -> Iterator[SiteData]:
    """At least one chunk. Each chunk's notes say what no earlier chunk has said."""
    renames = {**layout.renamed_columns, **options.rename_columns}
    optional = (*options.optional, *layout.renamed_columns)
    header = Header(raw, replace(options, rename_columns=renames, optional=optional))
    id_place = header.place(options.id or layout.id_column, "--id", required=options.id is not None)
    places = _model_places(header.names, layout)
    vetoed = {place for column in options.drop for place in header.places(column, "--drop")}
    if used := [header.names[place] for place in places if place in vetoed]:
        raise InputError(f"the model uses {listed(used)}. Take it out of --drop, or train again without it.")
    decimal = options.decimal or raw.decimal_mark(places)
    found = layout.model_copy(update={"id_column": None if id_place is None else header.names[id_place]})
    noted = set()
    for batch in raw.batches:
        values = np.empty((len(batch[0]), layout.width), order="F")
        notes, raw.notes[:] = raw.notes[:], []
        for index, (place, column) in enumerate(zip(places, layout.columns, strict=True)):
            with about(f"in column {column.name!r},"):
                new_names = header.category_names.get(place) or layout.renamed_categories.get(column.name)
                cells = Cells.parse(batch[place], decimal, new_names)
                values[:, index], unread = _code(cells, column, layout, options.day_first)
            if unread and index not in noted:
                noted.add(index)
                what = "unreadable values" if column.categories is None else "categories that the model lacks"
                how = "rare ones" if OTHER in (column.categories or ()) else "gaps"
                notes.append(f"In {column.name!r}, {what} were read as {how}: {listed(unread, 3)}.")
        ids = None if id_place is None else as_ids(batch[id_place])
        yield SiteData(name, values, found, np.full(len(values), UNLABELLED), (), ids, notes=tuple(notes))


def _code(cells: Cells, column: Column, layout: Layout, day_first: bool | None) -> tuple[Floats, list[str]]:
    if column.categories is not None:
        return cells.as_categories(column.categories)
    notation = layout.notations.get(column.name, PLAIN)
    if day_first is not None:
        notation = notation.model_copy(update={"day_first": day_first})
    return cells.as_numbers(notation)


def _model_places(names: Sequence[str], layout: Layout) -> list[int]:
    wanted = [column.name for column in layout.columns]
    places = find_all(wanted, names)
    found = [place for place in places if place is not None]
    if missing := [name for name, place in zip(wanted, places, strict=True) if place is None]:
        close = close_name(missing[0], sorted(set(names) - {names[place] for place in found}))
        raise InputError(
            f"it lacks the column(s) {listed(missing)}, which the model uses. Add each, blank if it is "
            f'unknown, or give its name here: --rename-column "{close or "NAME"}={missing[0]}".'
        )
    if len(set(names)) < len(names):
        for name in sorted({names[place] for place in found} - set(layout.copies)):
            if names.count(name) > 1:
                raise InputError(f"two columns are named {name!r}. Rename or remove one.")
    return found
