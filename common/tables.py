"""Writes CSV files in which users' text stays text."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcwan.common.arrays import Floats
from fedcwan.common.errors import InputError

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
# A spreadsheet shows these as they are.
_HARMLESS = r"^\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*$|^[+-]+$"
_CELLS_AT_ONCE = 1_000_000
_DECIMALS = 9


class Predicted(NamedTuple):
    """Some rows' class probabilities, and their ids if they have any."""

    probabilities: Floats
    ids: Sequence[str] | None = None


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuses, before any work is done, a path that cannot or must not be written."""
    if path.exists():
        if not path.is_file():
            raise InputError(f"{path} is no ordinary file. Give --out the name of a file.")
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise InputError(f"{path} is an input, and would be lost. Give --out another name.")
        if not overwrite:
            raise InputError(f"{path} exists. Give --out another name, or add --overwrite.")
    elif any(parent.is_file() for parent in path.parents):
        raise InputError(f"{path} lies within a file, not a folder. Give --out another name.")


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the path only once it is whole. A `private` one is its owner's alone."""
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _cells(texts: Iterable[str]) -> pa.Array:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    cells = pa.array(texts, pa.string())
    runs = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS))
    cells = pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[",;\t\r\n]'), quoted, cells)


def _lines(columns: Sequence[pa.Array]) -> bytes:
    return ("\n".join(pc.binary_join_element_wise(*columns, ",").to_pylist()) + "\n").encode()


def _line(row: Iterable[object]) -> bytes:
    return (",".join(_cells(["" if cell is None else str(cell) for cell in row]).to_pylist()) + "\n").encode()


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], *, private: bool = False
) -> None:
    """For small tables. None is a blank cell."""
    with replacing(path, private=private) as file:
        file.writelines(map(_line, (header, *rows)))


def write_predictions(
    path: Path, classes: Sequence[str], chunks: Iterable[Predicted], id_column: str | None = None
) -> int:
    """Returns the number of rows. Without ids, the first column counts the rows from 1."""
    names, header = _cells(classes), ["prediction", *(f"p_{name}" for name in classes)]
    first = "row" if id_column is None else f"{id_column}_id" if id_column in header else id_column
    step, written = max(1, _CELLS_AT_ONCE // len(classes)), 0
    with replacing(path, private=True) as file:
        file.write(_line([first, *header]))
        for probabilities, ids in chunks:
            if not np.isfinite(probabilities).all():
                raise ValueError("A probability is not a number.")
            for start in range(0, len(probabilities), step):
                block = probabilities[start : start + step]
                numbers = pa.array(np.arange(written + 1, written + 1 + len(block)))
                keys = numbers.cast(pa.string()) if ids is None else _cells(ids[start : start + step])
                shares = [
                    pa.array(column).cast(pa.string()) for column in block.astype(float).round(_DECIMALS).T
                ]
                file.write(_lines([keys, names.take(block.argmax(axis=1)), *shares]))
                written += len(block)
    return written
