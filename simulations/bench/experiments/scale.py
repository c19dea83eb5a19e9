"""Time and memory of whole commands, on large generated files and on files a tenth their size."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy import sparse

from fedcwan.simulations.bench.experiments._processes import measure
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Table

LABELS_PER_CLASS = 5


def _table(path: Path, rows: int, *, classes: int = 10, width: int = 100, is_target: bool = False) -> Path:
    """Gaussian classes. A fifth of the columns have the same name and meaning in every file."""
    rng = np.random.default_rng(list(path.name.encode()))
    labels = np.arange(rows) % classes
    centres = np.random.default_rng(0).standard_normal((width, classes)) / 2
    columns = {
        f"measure {at} {'' if at < width / 5 else path.stem}".strip(): (
            centre[labels] + rng.standard_normal(rows)
        ).round(3)
        for at, centre in enumerate(centres)
    }
    hidden = is_target & (np.arange(rows) >= LABELS_PER_CLASS * classes)
    csv.write_csv(pa.table(columns | {"label": pa.array(labels, mask=hidden)}), path)
    return path


def _text(path: Path, rows: int, *, is_target: bool = False) -> Path:
    """Word counts: 50,000 words by Zipf's law, of which each class favours its own."""
    rng, labels, width = np.random.default_rng(int(is_target)), np.arange(rows) % 10, 50_000
    words = (width ** rng.random((rows, 100))).astype(np.int32) - 1
    words[:, :20] = (words[:, :20] + 997 * (labels[:, None] + 1)) % width
    counts = sparse.csr_array(
        (np.ones(words.size, np.float32), (np.arange(rows).repeat(100), words.ravel())), (rows, width)
    )
    known = np.where(is_target & (np.arange(rows) >= 10 * LABELS_PER_CLASS), -1, labels)
    np.savez(
        path,
        data=counts.data,
        indices=counts.indices,
        indptr=counts.indptr,
        shape=counts.shape,
        format="csr",
        y=known,
    )
    return path


def _simulate(target: Path, *sources: Path) -> tuple[float, float]:
    named = [word for source in sources for word in ("--source", source)]
    return measure("simulate", "--target", target, *named, "--out", target.parent / "run", "--overwrite")


def _study(
    at: Path, *, target: int = 2000, source: int = 2000, sites: int = 1, classes: int = 10
) -> tuple[float, float]:
    sources = [_table(at / f"s{number}.csv", source, classes=classes) for number in range(sites)]
    return _simulate(_table(at / "t.csv", target, classes=classes, is_target=True), *sources)


def _predict(at: Path, rows: int) -> tuple[float, float]:
    _study(at)
    return measure("predict", at / "run", _table(at / "t.csv", rows), "--out", at / "new.csv", "--overwrite")


# Each case, its full size, and how to run it at a size.
CASES: dict[str, tuple[int, Callable[[Path, int], tuple[float, float]]]] = {
    "source rows": (1_000_000, lambda at, size: _study(at, source=size)),
    "target rows": (200_000, lambda at, size: _study(at, target=size)),
    "rows of sparse text, at target and source": (
        100_000,
        lambda at, size: _simulate(_text(at / "t.npz", size, is_target=True), _text(at / "s.npz", size)),
    ),
    "rows to predict": (1_000_000, _predict),
    "classes": (200, lambda at, size: _study(at, target=50 * size, source=50 * size, sites=2, classes=size)),
    "sites": (100, lambda at, size: _study(at, sites=size)),
}


def run(bench: Bench) -> list[Table]:
    rows: list[list[Cell]] = []
    for name, (size, case) in CASES.items():
        if bench.wants(name):
            with tempfile.TemporaryDirectory(dir=bench.out) as folder:
                rows.append([f"{size:,} {name}", *case(Path(folder), size), *case(Path(folder), size // 10)])
    header = ["Case", "Seconds", "Peak GB", "A tenth: seconds", "A tenth: peak GB"]
    notes = [
        f"Tables are CSV files of 100 columns. Reading and start-up are included. Run on {bench.hardware()}."
    ]
    return [Table("Scale", header, rows, notes, decimals=2)]
