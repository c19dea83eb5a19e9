"""Tables on which boosted trees may beat linear codes, dealt at random among a target and three sources."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_moons

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.reading import site_from_arrays
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.bench.experiments._multisite import Draw
from fedcwan.simulations.bench.experiments._studies import read_labelled
from fedcwan.simulations.bench.runner import Bench

SOURCES = 3
ROWS = 1000
# A smaller table leaves its sites too few rows to show a gap.
LEAST_ROWS = 1000

Generator = Callable[[int, np.random.Generator], tuple[Floats, Ints]]


def _drawn(risks: Floats, rng: np.random.Generator) -> Ints:
    return np.asarray(rng.random(len(risks)) < risks, dtype=np.intp)


def _xor(rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    values = rng.standard_normal((rows, 6))
    return values, _drawn(np.where(values[:, 0] * values[:, 1] > 0, 0.95, 0.05), rng)


def _moons(rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    values, labels = make_moons(rows, noise=0.2, random_state=rng.integers(2**31))
    return np.hstack([values, rng.standard_normal((rows, 4))]), labels


def _clusters(rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    settings = {"n_informative": 5, "n_redundant": 0, "n_classes": 3, "n_clusters_per_class": 3}
    values, labels = make_classification(rows, 10, **settings, random_state=rng.integers(2**31))
    return values, labels


def _thresholds(rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """A risk that jumps where any two of three signs are out of range."""
    values = rng.lognormal(0, 0.5, (rows, 10))
    signs = (values[:, 0] > 1.4).astype(int) + (values[:, 1] < 0.7) + (np.abs(np.log(values[:, 2])) > 0.5)
    return values, _drawn(np.where(signs >= 2, 0.8, 0.08), rng)


def _ring(rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    values = rng.standard_normal((rows, 8))
    return values, _drawn(np.where(np.abs(np.hypot(values[:, 0], values[:, 1]) - 1.2) < 0.4, 0.9, 0.1), rng)


XOR, MOONS = "XOR among 6 columns", "two moons"
GENERATED: dict[str, Generator] = {
    XOR: _xor,
    MOONS: _moons,
    "three classes of three clusters": _clusters,
    "two of three thresholds": _thresholds,
    "a ring": _ring,
}


def generated(name: str, seed: int, rows: int = ROWS) -> Draw:
    """Each source has `rows` rows."""
    rng = np.random.default_rng([seed, *name.encode()])
    values, labels = GENERATED[name](ROWS + SOURCES * rows, rng)
    frame = pd.DataFrame(values, columns=[f"reading {letter}" for letter in "abcdefghij"[: values.shape[1]]])
    return _dealt(name, site_from_arrays(frame, labels, name=name)[0], rows, seed)


def real_tables(bench: Bench, seed: int) -> Iterator[Draw]:
    """Yields a draw of each table in `tables/`, and of the largest site of each study."""
    folders = sorted(path for path in (bench.data / "studies").glob("*") if path.is_dir())
    files = {path.stem: path for path in sorted((bench.data / "tables").glob("*.csv"))}
    files |= {own.name: max(own.glob("*.csv"), key=lambda path: path.stat().st_size) for own in folders}
    for name, path in files.items():
        whole = read_labelled(bench, str(path.relative_to(bench.data)))
        if len(whole.labels) >= LEAST_ROWS and bench.wants(name):
            yield _dealt(name, whole, min(len(whole.labels) // (SOURCES + 1), ROWS), seed)


def _dealt(name: str, whole: SiteData, rows: int, seed: int) -> Draw:
    order = np.random.default_rng(seed).permutation(len(whole.labels))[: SOURCES * rows + ROWS]
    parts = np.split(order, rows * np.arange(1, SOURCES + 1))
    *sources, target = (replace(whole.take(part), name=f"site {at}") for at, part in enumerate(parts))
    return Draw(name, whole.classes, True, target, tuple(sources), np.arange(len(target.labels)), seed)
