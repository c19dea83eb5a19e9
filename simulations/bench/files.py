"""Reads the files that a suite names."""

import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedcwan.common.arrays import Floats, dense
from fedcwan.common.errors import InputError
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.common.reading.matrices import matrix_site
from fedcwan.common.site_data import Layout, SiteData


def read_file(path: Path, options: ReadOptions) -> SiteData:
    """A file whose rows are labelled."""
    if path.name.startswith("Index_") and not path.suffix:
        return _read_reuters(path)
    return read_site(path, options, name=path.stem, role="source")


def holds_trials(path: Path) -> bool:
    """Whether it is a target .mat of CWAN's authors, which brings its own splits."""
    from scipy.io import matlab, whosmat

    # Reading the file will say what is wrong with it.
    with suppress(matlab.MatReadError, NotImplementedError, ValueError, TypeError, OSError, zlib.error):
        return path.suffix.lower() == ".mat" and any(name == "training_labels" for name, *_ in whosmat(path))
    return False


def _read_reuters(path: Path) -> SiteData:
    """A file of the UCI archive. Each line holds a topic, then word:weight pairs in any order."""
    from scipy import sparse

    try:
        lines = [line.replace(":", " ").split() for line in path.read_text("ascii").splitlines() if line]
        pairs = [np.array(line[1:], dtype=float).reshape(-1, 2) for line in lines]
        words, weights = np.vstack(pairs).T
        rows = np.repeat(np.arange(len(pairs)), [len(pair) for pair in pairs])
        values = sparse.csr_array((weights, (rows, words.astype(int))))
    except ValueError:
        raise InputError(
            f"{path} has lines other than TOPIC WORD:WEIGHT ... Unpack the archive again."
        ) from None
    classes, labels = np.unique([line[0] for line in lines], return_inverse=True)
    return replace(matrix_site(path.name, values), labels=labels, classes=tuple(classes.tolist()))


def principal_components(rows: Floats, keep: float) -> Floats:
    """`keep` is a number of components or, under 1, their share of the variance."""
    from sklearn.decomposition import PCA

    varying = rows[:, np.ptp(rows, axis=0) > 0].astype(np.float64)
    count = keep if keep < 1 else min(int(keep), *varying.shape)
    return np.asarray(PCA(count, svd_solver="full").fit_transform(varying), dtype=np.float32)


def noisy_copy(site: SiteData, components: int) -> SiteData:
    scores = principal_components(np.nan_to_num(dense(site.values)), components)
    scores += scores.std() * np.random.default_rng(0).standard_normal(scores.shape, dtype=np.float32)
    return replace(site, name=f"{site.name}_noisy", values=scores, layout=Layout(width=scores.shape[1]))
