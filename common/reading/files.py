"""Reads a site, new rows or the true labels from a file of any format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from fedcwan.common.arrays import UNLABELLED
from fedcwan.common.errors import InputError
from fedcwan.common.reading import matrices
from fedcwan.common.reading.cells import as_ids, as_text
from fedcwan.common.reading.context import about
from fedcwan.common.reading.delimited import open_delimited
from fedcwan.common.reading.header import Header
from fedcwan.common.reading.names import find_all, listed, name_key
from fedcwan.common.reading.new_rows import rows_like
from fedcwan.common.reading.options import DEFAULT_LABEL, ReadOptions
from fedcwan.common.reading.people import people_of
from fedcwan.common.reading.raw import RawTable
from fedcwan.common.reading.summary import with_label_notes
from fedcwan.common.reading.table import labels_of, site_from_table
from fedcwan.common.reading.typed import open_parquet
from fedcwan.common.site_data import Layout, People, SiteData

_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".pkl", ".pickle", ".npy", ".zip"}
_OTHER_FORMATS |= {".sav", ".dta", ".sas7bdat", ".rds", ".feather", ".h5", ".pdf", ".docx", ".db", ".sqlite"}
_CELLS_IN_CHUNK = 4_000_000


@contextmanager
def _reading(subject: str) -> Iterator[None]:
    with about(subject):
        try:
            yield
        except FileNotFoundError:
            raise InputError("there is no such file. Check the path.") from None
        except OSError as error:
            cause = error.strerror or error
            raise InputError(
                f"it cannot be read ({cause}). Check that it is whole and yours to read."
            ) from None


def _is_matrix(path: Path) -> bool:
    """Also checks that the file can be read at all."""
    if path.is_dir():
        raise InputError("it is a folder. Name a file; `fedcwan features` makes one from a folder of images.")
    path.open("rb").close()
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path.suffix} files are not read. Save it as CSV, xlsx, Parquet or npz.")
    return path.suffix.lower() in (".npz", ".mat")


def _open_table(path: Path, options: ReadOptions, *, whole: bool = True) -> RawTable:
    if path.suffix.lower() in (".parquet", ".pq"):
        return open_parquet(path, whole=whole)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from fedcwan.common.reading.workbooks import open_workbook

        return open_workbook(path, options)
    return open_delimited(path, options, whole=whole)


def _knowing(layout: Layout, options: ReadOptions) -> ReadOptions:
    names = [column.name for column in layout.columns]
    return replace(options, known_columns=(*options.known_columns, *names, *layout.renamed_columns))


def read_site(
    path: Path | str, options: ReadOptions, *, name: str, role: Literal["target", "source"]
) -> SiteData:
    path = Path(path)
    with _reading(f"{name} ({path}):"):
        if _is_matrix(path):
            if strict := [column for column in options.drop if column not in options.optional]:
                raise InputError(f"a matrix has no column names, so --drop cannot remove {listed(strict)}.")
            site = matrices.site_from_matrix(matrices.load_arrays(path), name, options.rename_classes)
            site = replace(site, kind=options.kind, is_private=options.private_in is not None)
            if site.ids and (keys := people_of(site.ids, "ids", is_named=True, is_private=site.is_private)):
                site = replace(site, people=People("ids", keys))
        else:
            needs_label = role == "source" or options.label != DEFAULT_LABEL
            raw = _open_table(path, options)
            site = site_from_table(raw, options, name, label=options.label, needs_label=needs_label)
        if role == "source" and not site.classes:
            where = f"the column {site.layout.label_column!r}" if site.layout.columns else "y"
            raise InputError(f"it has no labelled row, and a source needs labels. Fill in {where}.")
    return with_label_notes(site)


def read_like(path: Path | str, layout: Layout, options: ReadOptions) -> Iterator[SiteData]:
    """New rows in chunks, coded as the layout says. A chunk's layout names the id column that was found."""
    path = Path(path)
    with _reading(f"{path}:"):
        is_matrix = _is_matrix(path)
        if is_matrix == bool(layout.columns):
            needed = "a table with the same columns" if is_matrix else "an .npz or .mat file"
            raise InputError(f"the model was not trained on this kind of file. Give it {needed}.")
        if is_matrix:
            arrays = {key: array for key, array in matrices.load_arrays(path).items() if key != "y"}
            site = replace(matrices.site_from_matrix(arrays, path.name, {}), notes=())
            if site.layout.width != layout.width:
                raise InputError(
                    f"X has {site.layout.width:,} columns. The model needs its own {layout.width:,}."
                )
            rows, step = np.arange(len(site.labels)), max(1000, _CELLS_IN_CHUNK // layout.width)
            yield from (site.take(rows[start : start + step]) for start in rows[::step])
            return
        raw = _open_table(path, _knowing(layout, options), whole=False)
        yield from rows_like(raw, layout, options, path.name)


def read_truth(path: Path | str, target: SiteData, options: ReadOptions) -> tuple[str, ...]:
    """The class of each of the target's rows, in the target's spelling; "" where the file has none."""
    path = Path(path)
    with _reading(f"--truth ({path}):"):
        if _is_matrix(path):
            arrays = matrices.load_arrays(path)
            if "y" not in arrays:
                raise InputError("it has no array y. Add the labels.")
            labels, classes = matrices.labels_in(
                arrays, "truth" if "truth" in arrays else "y", options.rename_classes
            )
            ids: Sequence[str] | None = matrices.ids_in(arrays)
        else:
            raw = _open_table(path, _knowing(target.layout, options))
            header = Header(
                raw, replace(options, optional=(*options.rename_columns, *options.rename_categories))
            )
            places = header.place(options.label, "--label"), header.place(options.id, "--id", required=False)
            batches = [
                [as_text(batch[place]) for place in places if place is not None] for batch in raw.batches
            ]
            labels, classes = labels_of([batch[0] for batch in batches], options.rename_classes)
            ids = None if places[1] is None else [text for batch in batches for text in as_ids(batch[1])]
        if target.ids and ids and tuple(ids) != target.ids:
            labels = labels[_rows_by_id(target.ids, ids)]
        elif len(labels) != len(target.labels):
            raise InputError(
                f"it has {len(labels):,} rows and the target has {len(target.labels):,}. "
                "Give the same rows in the same order, or name an id column with --id."
            )
        if (labels[target.labels == UNLABELLED] == UNLABELLED).all() and (target.labels == UNLABELLED).any():
            raise InputError("it labels none of the target's unlabelled rows. Fill in every label.")
        own = find_all(classes, target.classes)
        given = np.flatnonzero((target.labels != UNLABELLED) & (labels != UNLABELLED))
        in_target = np.array([UNLABELLED if place is None else place for place in own])
        if (wrong := (in_target[labels[given]] != target.labels[given]).sum()) > len(given) / 2:
            raise InputError(
                f"it contradicts {wrong:,} of the target's {len(given):,} labels. "
                "Give the same rows in the same order, with the same names for the classes."
            )
    names = [name if at is None else target.classes[at] for name, at in zip(classes, own, strict=True)]
    return tuple(np.array([*names, ""], object)[labels])


def _rows_by_id(wanted: Sequence[str], ids: Sequence[str]) -> list[int]:
    # A spreadsheet may have taken the zeros off 007.
    if not set(wanted) <= set(ids):
        keys, ids = [name_key(text) for text in wanted], [name_key(text) for text in ids]
    else:
        keys = list(wanted)
    rows = {text: row for row, text in enumerate(ids)}
    if len(rows) < len(ids):
        raise InputError("its ids repeat, so rows cannot be paired. Give the target's rows in their order.")
    if missing := [text for text, key in zip(wanted, keys, strict=True) if key not in rows]:
        raise InputError(f"it lacks the id(s) {listed(missing, 3)}. Give it a line for each target row.")
    return [rows[key] for key in keys]
