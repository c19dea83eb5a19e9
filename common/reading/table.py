"""Makes a site's data from a raw table, and says what became of each column."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fedcwan.common.arrays import UNLABELLED, Floats, Ints
from fedcwan.common.errors import InputError
from fedcwan.common.limits import check_size
from fedcwan.common.reading.cell_by_cell import code_cells, fixed_decimal, shared_places
from fedcwan.common.reading.cells import Cells, Grid, as_ids, as_text, distinct
from fedcwan.common.reading.columns import Coded, code_column
from fedcwan.common.reading.context import about
from fedcwan.common.reading.header import Header
from fedcwan.common.reading.labels import code_labels
from fedcwan.common.reading.names import listed, name_key
from fedcwan.common.reading.numbers import is_padded
from fedcwan.common.reading.options import ReadOptions
from fedcwan.common.reading.people import people_of, person_place
from fedcwan.common.reading.raw import RawTable
from fedcwan.common.site_data import PLAIN, Column, Layout, People, SiteData

# What pandas calls an index that it wrote out.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_MOST_NOTES = 12


def labels_of(
    parts: Sequence[pa.Array], new_names: Mapping[str, str], known: Sequence[str] = ()
) -> tuple[Ints, tuple[str, ...]]:
    texts, indices = distinct(pa.concat_arrays(parts))
    return code_labels(texts.to_pylist(), indices, new_names, known)


def site_from_table(
    raw: RawTable, options: ReadOptions, name: str, *, label: str | None, needs_label: bool
) -> SiteData:
    header = Header(raw, options)
    names = header.names
    label_place = header.place(label, "--label", required=needs_label)
    id_place = header.place(options.id, "--id")
    if id_place is not None and id_place == label_place:
        raise InputError("--id and --label name the same column. Give each its own.")
    vetoed = {place for column in options.drop for place in header.places(column, "--drop")}
    if vetoed & {label_place, id_place}:
        raise InputError("--drop names the label or the id column. Take it out of --drop.")
    unnamed = {place for place, column in enumerate(names) if _UNNAMED.fullmatch(column)} - {id_place}
    aside = vetoed | unnamed | {label_place, id_place}
    # Sorted, so that the order of the file's columns changes nothing.
    places = sorted(set(range(len(names))) - aside, key=lambda at: (name_key(names[at]), names[at], at))
    kept = {place for column in options.keep for place in header.places(column, "--keep")}
    study, wanted, others, decimal = options.private_in, dict[int, Column](), places, options.decimal
    if study is not None:
        wanted = shared_places(names, places, study)
    # Even a vetoed column tells people apart, since its cells are only compared.
    whose = person_place(names, {label_place, *kept, *wanted}) if id_place is None else id_place
    if study is not None:
        # With no shared column, the site's own numbers show which classes are alike.
        wanted = wanted or {place: Column(name=names[place]) for place in places if place != whose}
        places = list(wanted)
    decimal = decimal or (fixed_decimal(raw, places) if study else raw.decimal_mark(places))
    texts: dict[int, list[pa.Array]] = {place: [] for place in (label_place, whose) if place is not None}
    first = raw.first_batch()
    padded = {place for place in places if is_padded(first[place])}
    grid = _gather(raw, header, places, texts, decimal)

    labels, classes = np.full(grid.n_rows, UNLABELLED), tuple[str, ...]()
    if label_place is not None:
        with about(f"in column {names[label_place]!r},"):
            labels, classes = labels_of(
                texts[label_place], options.rename_classes, study.classes if study else ()
            )
    if study is None:
        layout, notes = _code_columns(grid, header, places, padded, kept, options.day_first)
    else:
        layout, notes = code_cells(grid, names, wanted, options.day_first)
        notes = [_describe(layout), *_at_most(notes)]
    layout = layout.model_copy(
        update={
            "id_column": None if id_place is None else names[id_place],
            "label_column": None if label_place is None else names[label_place],
            "renamed_columns": dict(options.rename_columns),
            "renamed_categories": {names[place]: dict(new) for place, new in header.category_names.items()},
        }
    )
    if vetoed:
        notes.append(f"Dropped on request: {listed(names[place] for place in sorted(vetoed))}.")
    if unnamed:
        notes.append(f"Dropped {len(unnamed)} column(s) with no name.")
    ids = people = None
    if whose is not None:
        cells, is_named = as_ids(pa.concat_arrays(texts[whose])), id_place is not None
        keys = people_of(cells, names[whose], is_named=is_named, is_private=study is not None)
        ids, people = cells if is_named else None, keys and People(names[whose], keys)
    if ids and study is None and (repeats := len(ids) - len(set(ids))):
        notes.append(f"{repeats:,} row(s) repeat an earlier id. Each row is kept.")
    unread = tuple(names[place] for place in others if study and place not in wanted and place != whose)
    site = SiteData(name, grid.numbers[:, : layout.width], layout, labels, classes, ids, options.kind)
    notes += raw.notes
    return replace(
        site, notes=tuple(notes), people=people or None, is_private=bool(study), unread_columns=unread
    )


def _gather(
    raw: RawTable,
    header: Header,
    places: Sequence[int],
    texts: Mapping[int, list[pa.Array]],
    decimal: str | None,
) -> Grid:
    """The cells of the columns at `places`. The columns in `texts` are added to it as they are typed."""
    if not places:
        raise InputError("it has no column to learn from. Add columns besides the label and the id.")
    grid = Grid(len(places), decimal)
    for batch in raw.batches:
        check_size(grid.n_rows + len(batch[0]), len(places), table=True)
        columns = []
        for place in places:
            with about(f"in column {header.names[place]!r},"):
                columns.append(Cells.parse(batch[place], decimal, header.category_names.get(place)))
        grid.add(columns)
        for place, parts in texts.items():
            parts.append(as_text(batch[place]))
    return grid


def _code_columns(
    grid: Grid,
    header: Header,
    places: Sequence[int],
    padded: set[int],
    kept: set[int],
    day_first: bool | None,
) -> tuple[Layout, list[str]]:
    """Writes the columns that are used over the grid's first columns."""
    columns: list[Column] = []
    notations, copies, notes = {}, {}, []
    dropped: dict[str, list[str]] = defaultdict(list)
    originals = _Originals(grid.numbers)
    for index, place in enumerate(places):
        name, cells = header.names[place], grid.take(index)
        with about(f"in column {name!r},"):
            coded = code_column(name, cells, keep=place in kept, padded=place in padded, day_first=day_first)
        if isinstance(coded, str):
            dropped[coded].append(name)
        elif (original := originals.find_or_add(coded, len(columns))) is not None:
            dropped[f"a copy of {columns[original].name!r}"].append(name)
            copies[name] = columns[original].name
        elif name in copies or (columns and columns[-1].name == name):
            raise InputError(f"two columns are named {name!r}, and they differ. Rename or remove one.")
        else:
            if coded.values is not cells.numbers or index != len(columns):
                grid.numbers[:, len(columns)] = coded.values
            columns.append(Column(name=name, categories=coded.categories))
            if coded.notation != PLAIN:
                notations[name] = coded.notation
            if coded.unread:
                notes.append(f"In {name!r}, read as gaps: {listed(coded.unread, 3)}.")
    # Copies last, for they can be many.
    reasons = sorted(dropped, key=lambda reason: reason.startswith("a copy"))
    lines = _at_most([f"Dropped as {reason}: {listed(dropped[reason], 20)}." for reason in reasons])
    if not columns:
        raise InputError(" ".join(["it has no column to learn from.", *lines, "Add columns that vary."]))
    layout = Layout(width=len(columns), columns=tuple(columns), notations=notations, copies=copies)
    return layout, [_describe(layout), *lines, *_at_most(notes)]


def _at_most(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_NOTES
    return lines if more <= 0 else [*lines[:_MOST_NOTES], f"The same holds for {more:,} more column(s)."]


class _Originals:
    """Finds the earlier column of which a column is a copy, in the same unit or another."""

    # In fewer rows, columns agree by chance.
    _LEAST_ROWS = 20

    def __init__(self, values: Floats) -> None:
        self._values = values
        self._probe = np.random.default_rng(0).random(len(values))
        self._seen: dict[object, int] = {}

    def _unitless(self, values: Floats) -> Floats:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        is_short = len(values) < self._LEAST_ROWS
        # A gap takes a value below all others.
        scaled: Floats = np.fmax(values, low - 1) if is_short else np.fmax((values - low) / (high - low), -1)
        return scaled

    def find_or_add(self, coded: Coded, place: int) -> int | None:
        scaled = self._unitless(coded.values)
        original = self._seen.setdefault((coded.categories, f"{scaled @ self._probe:.8g}"), place)
        is_copy = original != place and np.allclose(
            scaled, self._unitless(self._values[:, original]), 0, 1e-9
        )
        return original if is_copy else None


def _describe(layout: Layout) -> str:
    by_form: dict[str, list[str]] = defaultdict(list)
    for column in layout.columns:
        form = "categories" if column.categories else layout.notations.get(column.name, PLAIN).form
        by_form[{"number": "numbers", "date": "dates"}.get(form, form)].append(column.name)
    forms = "; ".join(f"as {form} {listed(names, 6)}" for form, names in sorted(by_form.items()))
    return f"Used {layout.width:,} column(s): {forms}."
