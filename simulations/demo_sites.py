"""The demo's sites: rows of the UCI handwritten digits (Alpaydin and Kaynak), measured in several ways."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from fedcwan.common.arrays import Floats, sample_by_class
from fedcwan.common.tables import check_output, write_table

TRUTH = "truth"
STORY = """\
Four sites describe handwritten digits, each with its own rows and its own kind of measurements.
All record the ink in twelve zones. The target has two labels for each digit. The partner called
"careless" has shuffled its labels."""
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_LABELS_PER_CLASS = 2


def write_demo_sites(folder: Path, overwrite: bool) -> dict[str, Path]:
    """The file of the target, of each source, and of the truth."""
    digits = load_digits()
    rng = np.random.default_rng(0)
    measurements = {"target": _profiles, "pixels": _pixels, "waves": _waves, "careless": _pixels}
    files = {name: folder / f"{name}.csv" for name in (*measurements, TRUTH)}
    for file in files.values():
        check_output(file, overwrite=overwrite)
    shares = np.array_split(rng.permutation(len(digits.target)), len(measurements))
    for (name, measure), rows in zip(measurements.items(), shares, strict=True):
        columns = _zones(digits.images[rows]) | measure(digits.images[rows])
        table = {"id": [f"{name[0].upper()}{row:04}" for row in rows]}
        table |= {column: np.round(values, 2).tolist() for column, values in columns.items()}
        labels = np.array(_DIGITS)[digits.target[rows]]
        if name == "target":
            _write(files[TRUTH], table | {"label": labels.tolist()})
            known = sample_by_class(digits.target[rows], _LABELS_PER_CLASS, rng)
            labels = np.where(np.isin(np.arange(len(rows)), known), labels, "")
        _write(
            files[name],
            table | {"label": (rng.permutation(labels) if name == "careless" else labels).tolist()},
        )
    return files


def _write(path: Path, table: dict[str, list[str]]) -> None:
    write_table(path, list(table), zip(*table.values(), strict=True))


def _named(prefix: str, values: Floats) -> dict[str, Floats]:
    return {
        f"{prefix}_{number}": column for number, column in enumerate(values.reshape(len(values), -1).T, 1)
    }


def _zones(images: Floats) -> dict[str, Floats]:
    return _named("zone", images[:, :, 1:7].reshape(-1, 4, 2, 3, 2).sum(axis=(2, 4)))


def _profiles(images: Floats) -> dict[str, Floats]:
    return _named("row_ink", images.sum(axis=2)) | _named("column_ink", images.sum(axis=1)[:, 1:7])


def _pixels(images: Floats) -> dict[str, Floats]:
    return _named("pixel", images[:, 1:7, 2:6])


def _waves(images: Floats) -> dict[str, Floats]:
    return _named("wave", np.abs(np.fft.rfft2(images))[:, :4, :4])
