"""Makes a site's data, or new rows for a model, from a raw table."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fedcwan.common.arrays import UNLABELLED, Floats, Ints
from fedcwan.common.errors import InputError
from fedcwan.common.limits import check_size
from fedcwan.common.reading.cells import Cells, as_text, distinct
from fedcwan.common.reading.columns import Coded, code_column
from fedcwan.common.reading.context import about
from fedcwan.common.reading.labels import code_labels
from fedcwan.common.reading.names import find_all, listed, name_key, renamed, suggestion
from fedcwan.common.reading.options import ReadOptions
from fedcwan.common.reading.raw import RawTable
from fedcwan.common.site_data import Column, Layout, Notation, SiteData

# What pandas calls an index that it wrote out.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_PLAIN = Notation()


class Header:
    """A table's columns under the study's names. Options may use either name."""

    def __init__(self, raw: RawTable, options: ReadOptions) -> None:
        self._own, self._options = raw.names, options
        self.names = renamed(raw.names, options.rename_columns)
        for name in options.rename_columns:
            self.places(name, "--rename-column")
        self.category_names = {
            place: new_names
            for name, new_names in options.rename_categories.items()
            for place in self.places(name, "--rename-category")
        }

    def places(self, name: str, option: str, *, required: bool = True) -> list[int]:
        both = list(enumerate(zip(self._own, self.names, strict=True)))
        found = [place for place, names in both if name in names] or [
            place for place, names in both if name_key(name) in map(name_key, names)
        ]
        if not found and required and name not in self._options.optional:
            hint = suggestion(name, self._own)
            if len(self._own) == 1:
                hint += " If the cells are parted by another character, give --separator."
            raise InputError(f"it has no column {name!r}. {hint} Name the right one with {option}.")
        return found

    def place(self, name: str | None, option: str, *, required: bool = True) -> int | None:
        found = [] if name is None else self.places(name, option, required=required)
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}. Remove or rename all but one.")
        return found[0] if found else None


def labels_of(parts: Sequence[pa.Array], new_names: Mapping[str, str]) -> tuple[Ints, tuple[str, ...]]:
    texts, indices = distinct(pa.concat_arrays(parts))
    return code_labels(texts.to_pylist(), indices, new_names)


def site_from_table(
    raw: RawTable, options: ReadOptions, name: str, *, label: str | None, needs_label: bool
) -> SiteData:
    header = Header(raw, options)
    label_place = header.place(label, "--label", required=needs_label)
    id_place = header.place(options.id, "--id")
    if id_place is not None and id_place == label_place:
        raise InputError("--id and --label name the same column. Give each its own.")
    vetoed = {place for column in options.drop for place in header.places(column, "--drop")}
    if vetoed & {label_place, id_place}:
        raise InputError("--drop names the label or the id column. Take it out of --drop.")
    unnamed = {place for place, column in enumerate(header.names) if _UNNAMED.fullmatch(column)} - {id_place}
    aside = vetoed | unnamed | {label_place, id_place}
    parts: dict[int, list[Cells]] = {place: [] for place in range(len(raw.names)) if place not in aside}
    texts: dict[int, list[pa.Array]] = {place: [] for place in (label_place, id_place) if place is not None}
    decimal = options.decimal or raw.decimal_mark(list(parts))
    n_rows = 0
    for batch in raw.batches:
        n_rows += len(batch[0])
        check_size(n_rows, len(parts), table=True)
        for place, column_parts in parts.items():
            with about(f"in column {header.names[place]!r},"):
                column_parts.append(Cells.parse(batch[place], decimal, header.category_names.get(place)))
        for place, column_texts in texts.items():
            column_texts.append(as_text(batch[place]))
    if not n_rows:
        raise InputError("it has no rows. Export the table again, with its rows.")

    labels, classes = np.full(n_rows, UNLABELLED), tuple[str, ...]()
    if label_place is not None:
        with about(f"in column {header.names[label_place]!r},"):
            labels, classes = labels_of(texts[label_place], options.rename_classes)
    ids = None if id_place is None else tuple(pa.concat_arrays(texts[id_place]).to_pylist())
    values, layout, notes = _code_columns(parts, n_rows, header, options)
    layout = layout.model_copy(
        update={
            "id_column": None if id_place is None else header.names[id_place],
            "label_column": None if label_place is None else header.names[label_place],
            "renamed_columns": dict(options.rename_columns),
            "renamed_categories": {
                header.names[place]: dict(names) for place, names in header.category_names.items()
            },
        }
    )
    if vetoed:
        notes.append(f"Dropped on request: {listed(header.names[place] for place in sorted(vetoed))}.")
    if unnamed:
        notes.append(f"Dropped {len(unnamed)} column(s) with no name.")
    if ids and (repeats := len(ids) - len(set(ids))):
        notes.append(f"{repeats:,} row(s) repeat an earlier id. Each row is kept.")
    return SiteData(name, values, layout, labels, classes, ids, options.kind, (*notes, *raw.notes))


def _code_columns(
    parts: dict[int, list[Cells]], n_rows: int, header: Header, options: ReadOptions
) -> tuple[Floats, Layout, list[str]]:
    """Empties `parts` as it goes, so that a large table is not held twice."""
    kept_anyway = {place for column in options.keep for place in header.places(column, "--keep")}
    values = np.empty((n_rows, len(parts)), order="F")
    columns: list[Column] = []
    notations, copies, notes = {}, {}, []
    dropped: dict[str, list[str]] = defaultdict(list)
    originals = _Originals(values)
    for place in sorted(parts, key=lambda place: (name_key(header.names[place]), header.names[place])):
        name, cells = header.names[place], Cells.joined(parts.pop(place))
        with about(f"in column {name!r},"):
            coded = code_column(name, cells, keep=place in kept_anyway, day_first=options.day_first)
        if isinstance(coded, str):
            dropped[coded].append(name)
        elif (original := originals.find_or_add(coded, len(columns))) is not None:
            dropped[f"a copy of {columns[original].name!r}"].append(name)
            copies[name] = columns[original].name
        elif name in copies or (columns and columns[-1].name == name):
            raise InputError(f"two columns are named {name!r}, and they differ. Rename or remove one.")
        else:
            values[:, len(columns)] = coded.values
            columns.append(Column(name=name, categories=coded.categories))
            if coded.notation != _PLAIN:
                notations[name] = coded.notation
            if coded.unread:
                notes.append(f"In {name!r}, read as gaps: {listed(coded.unread, 3)}.")
    reasons = [f"Dropped as {reason}: {listed(names)}." for reason, names in dropped.items()]
    if not columns:
        raise InputError(" ".join(["it has no column to learn from.", *reasons, "Add columns that vary."]))
    layout = Layout(width=len(columns), columns=tuple(columns), notations=notations, copies=copies)
    return values[:, : len(columns)], layout, [_describe(layout), *reasons[:12], *notes[:12]]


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
        if len(values) < self._LEAST_ROWS:
            return np.fmax(values, low - 1)
        return np.fmax((values - low) / (high - low), -1)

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
        form = "categories" if column.categories else layout.notations.get(column.name, _PLAIN).form
        by_form[{"number": "numbers", "date": "dates"}.get(form, form)].append(column.name)
    forms = "; ".join(f"as {form} {listed(names, 6)}" for form, names in sorted(by_form.items()))
    return f"Used {layout.width:,} column(s): {forms}."


def rows_like(raw: RawTable, layout: Layout, options: ReadOptions, name: str) -> Iterator[SiteData]:
    """Each chunk's notes say what no earlier chunk has said."""
    renames = {**layout.renamed_columns, **options.rename_columns}
    header = Header(
        raw, replace(options, rename_columns=renames, optional=(*options.optional, *layout.renamed_columns))
    )
    id_place = header.place(options.id or layout.id_column, "--id", required=options.id is not None)
    places = _model_places(header.names, layout)
    decimal = options.decimal or raw.decimal_mark(places)
    id_column = None if id_place is None else header.names[id_place]
    chunk_layout = layout.model_copy(update={"id_column": id_column})
    noted = set()
    for batch in raw.batches:
        values = np.empty((len(batch[0]), layout.width), order="F")
        notes = raw.notes[:]
        raw.notes.clear()
        for index, (place, column) in enumerate(zip(places, layout.columns, strict=True)):
            with about(f"in column {column.name!r},"):
                new_names = header.category_names.get(place) or layout.renamed_categories.get(column.name)
                cells = Cells.parse(batch[place], decimal, new_names)
                if column.categories is None:
                    notation = layout.notations.get(column.name, _PLAIN)
                    if options.day_first is not None:
                        notation = notation.model_copy(update={"day_first": options.day_first})
                    values[:, index], unread = cells.as_numbers(notation)
                else:
                    values[:, index], unread = cells.as_categories(column.categories)
            if unread and index not in noted:
                noted.add(index)
                what = "categories that the model has not seen" if column.categories else "unreadable values"
                notes.append(f"In {column.name!r}, {what} were read as gaps: {listed(unread, 3)}.")
        ids = None if id_place is None else tuple(as_text(batch[id_place]).to_pylist())
        yield SiteData(
            name, values, chunk_layout, np.full(len(values), UNLABELLED), (), ids, notes=tuple(notes)
        )


def _model_places(names: Sequence[str], layout: Layout) -> list[int]:
    wanted = [column.name for column in layout.columns]
    places = find_all(wanted, names)
    if missing := [name for name, place in zip(wanted, places, strict=True) if place is None]:
        spare = sorted(set(names) - {names[place] for place in places if place is not None})
        hint = suggestion(missing[0], spare) if spare else ""
        raise InputError(
            f"it lacks the column(s) {listed(missing)}, which the model uses. "
            + (hint + " " if hint.endswith("?") else "")
            + "Add each one, blank if it is unknown, or give --rename-column YOURS=MODELS."
        )
    if len(set(names)) < len(names):
        for name in set(wanted) - set(layout.copies):
            if names.count(name) > 1:
                raise InputError(f"two columns are named {name!r}. Rename or remove one.")
    return [place for place in places if place is not None]
