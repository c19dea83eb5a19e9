"""State that outlasts a crash or a full disk, and the digests that tell whether it still applies."""

import hashlib
import io
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedcwan.common.arrays import is_sparse
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.site_data import SiteData

_CELLS_AT_ONCE = 1_000_000


class ResumableError(StudyError):
    """Once its cause is mended, the same command goes on where it stopped."""


@dataclass(frozen=True)
class Store:
    """An SQLite file. A transaction is on the disk whole, or not at all."""

    path: Path
    # For each format, the statements that make it from the one before.
    formats: Sequence[Sequence[str]]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("BEGIN IMMEDIATE")
                [found] = database.execute("PRAGMA user_version").fetchone()
                if found > len(self.formats):
                    raise InputError(f"{self.path} is from a newer fedcwan. Upgrade fedcwan.")
                for number, statements in enumerate(self.formats[found:], start=found + 1):
                    for statement in (*statements, f"PRAGMA user_version = {number}"):
                        database.execute(statement)
                yield database
        except sqlite3.OperationalError as error:
            raise ResumableError(
                f"Could not write to {self.path} ({error}). What it held is safe. "
                "See that the disk has room and can be written to, then repeat the command."
            ) from None
        except sqlite3.DatabaseError as error:
            raise ResumableError(f"{self.path} is damaged ({error}). Restore it from a backup.") from None


def to_blob(*arrays: ArrayLike) -> bytes:
    np.savez(blob := io.BytesIO(), *arrays)
    return blob.getvalue()


def from_blob(blob: bytes) -> tuple[NDArray[Any], ...]:
    return tuple(np.load(io.BytesIO(blob), allow_pickle=False).values())


def digest_of(*parts: object) -> str:
    """Arrays and bytes count by their content, and all else by its text."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            whole.update(hashlib.sha256(np.ascontiguousarray(part).data).digest())
        else:
            whole.update(hashlib.sha256(part if isinstance(part, bytes) else ascii(part).encode()).digest())
    return whole.hexdigest()[:32]


def data_digest(data: SiteData) -> str:
    """Of the rows as they were read, so saving the file in another form changes nothing."""
    values = data.values
    if is_sparse(values):
        arrays = [values.data, values.indices.astype(np.int64), values.indptr.astype(np.int64)]
    else:
        # In blocks, to spare memory. A gap has several bit patterns, and so has zero.
        step = max(1, _CELLS_AT_ONCE // values.shape[1])
        blocks = (values[start : start + step] for start in range(0, len(values), step))
        arrays = [digest_of(np.nan_to_num(block) + 0, np.isnan(block)) for block in blocks]
    columns = [(column.name, column.categories) for column in data.layout.columns]
    labels = data.labels.astype(np.int64)
    return digest_of(*arrays, labels, values.shape, columns, data.classes, data.ids, data.kind)
