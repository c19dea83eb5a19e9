"""Matrices: arrays, .npz files, and .mat files laid out as CWAN's authors do."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Ints, Matrix
from fedcwan.common.errors import InputError
from fedcwan.common.limits import MAX_CELLS, check_limit, check_size
from fedcwan.common.reading.context import about
from fedcwan.common.reading.labels import code_labels
from fedcwan.common.reading.names import listed
from fedcwan.common.site_data import Layout, SiteData

Arrays = Mapping[str, Any]

_TRIAL_PARTS = ("training_features", "training_labels", "testing_features", "testing_labels")
_SPARSE_PARTS = {"data", "format", "shape"}


def as_matrix(values: Matrix) -> Matrix:
    """As float32. Infinities become gaps, and in a sparse matrix a gap is 0. The input is not changed."""
    is_sparse = hasattr(values, "tocsr")
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError("X is not a matrix of numbers. Give it one row for each case.")
    if 0 in values.shape:
        raise InputError(f"X is empty: it has the shape {values.shape}. Give it rows and columns.")
    check_size(*values.shape, table=False, stored=values.nnz if is_sparse else None)
    with np.errstate(over="ignore"):
        if not is_sparse:
            dense = np.asarray(values, np.float32)
            return np.where(infinite, np.nan, dense) if (infinite := np.isinf(dense)).any() else dense
        from scipy import sparse

        rows = sparse.csr_array(values, dtype=np.float32)
    if not (rows.has_canonical_format and np.isfinite(rows.data).all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.data[~np.isfinite(rows.data)] = 0
    return rows


def matrix_site(name: str, values: Matrix) -> SiteData:
    """A site with no labels yet."""
    values = as_matrix(values)
    n_rows, width = values.shape
    note = f"Used a {'sparse ' if hasattr(values, 'tocsr') else ''}matrix of {width:,} column(s)."
    return SiteData(name, values, Layout(width=width), np.full(n_rows, UNLABELLED), (), notes=(note,))


def load_arrays(path: Path) -> Arrays:
    """X, and where the file has them y, classes and ids. A target .mat gives its first trial."""
    if path.suffix.lower() != ".mat":
        return _load_npz(path)
    arrays = _load_mat(path)
    if set(_TRIAL_PARTS) <= set(arrays):
        return _trial(arrays, 0)
    for features, labels in (("source_features", "source_labels"), ("X", "y")):
        if features in arrays:
            return {"X": arrays[features]} | ({"y": arrays[labels]} if labels in arrays else {})
    raise InputError(f"it needs source_features and source_labels, or {', '.join(_TRIAL_PARTS)}.")


def _load_npz(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_limit(size, 9 * MAX_CELLS, "bytes of arrays", "Use a random sample of the rows.")
        with np.load(path, allow_pickle=False) as file:
            arrays = {key: file[key] for key in ("X", "y", "classes", "ids") if key in file}
            if "X" not in arrays and set(file) >= _SPARSE_PARTS:
                from scipy import sparse

                arrays["X"] = sparse.load_npz(path)
                if hasattr(arrays["X"], "check_format"):
                    arrays["X"].check_format(full_check=True)
            if "X" not in arrays:
                raise InputError(
                    f"it has no array X, only {listed(file)}. Save it with numpy.savez(X=..., y=...)."
                )
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, MemoryError) as error:
        if "pickle" in str(error):
            raise InputError(
                "it holds Python objects, which only pickle could load, and that is unsafe. "
                "Save numbers or text instead, with -1 in y for an unlabelled row."
            ) from None
        raise InputError("it is damaged or no .npz file. Save it again with numpy.savez.") from None
    return arrays


def _load_mat(path: Path) -> Arrays:
    from scipy.io import loadmat, matlab

    try:
        return dict(loadmat(path, spmatrix=False))
    except (matlab.MatReadError, NotImplementedError, ValueError, TypeError, IndexError, OSError, zlib.error):
        raise InputError("it is damaged or in MATLAB's 7.3 format. Save it again with save -v7.") from None


def _trial(arrays: Arrays, trial: int) -> Arrays:
    """The labelled rows, then the others. `truth` holds every label."""
    from scipy import sparse

    known, labels, unknown, hidden = (
        arrays[part].flat[trial] if arrays[part].dtype == object else arrays[part] for part in _TRIAL_PARTS
    )
    if known.shape[1:] != unknown.shape[1:]:
        raise InputError("its training and testing features differ in width. Give both the same columns.")
    labels, hidden = labels.ravel().astype(float), hidden.ravel().astype(float)
    return {
        "X": (sparse.vstack if sparse.issparse(known) else np.vstack)([known, unknown]),
        "y": np.concatenate([labels, np.full(len(hidden), np.nan)]),
        "truth": np.concatenate([labels, hidden]),
    }


def labels_in(arrays: Arrays, key: str, new_names: Mapping[str, str]) -> tuple[Ints, tuple[str, ...]]:
    y = np.squeeze(arrays[key]) if arrays[key].size > 1 else arrays[key].ravel()
    if y.shape != arrays["X"].shape[:1]:
        raise InputError(
            f"y has the shape {y.shape}, and X has {arrays['X'].shape[0]:,} rows. Give one label a row."
        )
    values, indices = np.unique(y, return_inverse=True)
    texts = ["" if text in ("-1", "-1.0", "None") else text for text in _texts(values)]
    if "classes" in arrays and y.dtype.kind in "iuf":
        names = {str(index): name for index, name in enumerate(_texts(arrays["classes"]))} | {
            "": "",
            "nan": "",
        }
        if strays := [text for text in texts if text.removesuffix(".0") not in names]:
            raise InputError(f"y holds {listed(strays)}, outside its list of classes. Count classes from 0.")
        texts = [names[text.removesuffix(".0")] for text in texts]
    return code_labels(texts, indices, new_names)


def _texts(values: Any) -> list[str]:
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        for item in values.ravel().tolist()
    ]


def ids_in(arrays: Arrays) -> tuple[str, ...] | None:
    if "ids" not in arrays:
        return None
    if arrays["ids"].shape != arrays["X"].shape[:1]:
        raise InputError("ids and X differ in length. Give one id a row.")
    return tuple(_texts(arrays["ids"]))


def site_from_matrix(arrays: Arrays, name: str, new_names: Mapping[str, str], labels: str = "y") -> SiteData:
    site = matrix_site(name, arrays["X"])
    if ids := ids_in(arrays):
        site = replace(site, ids=ids, layout=Layout(width=site.layout.width, id_column="id"))
    if labels not in arrays:
        return site
    codes, classes = labels_in(arrays, labels, new_names)
    return replace(site, labels=codes, classes=classes)


def mat_trials(path: Path, name: str = "target") -> list[tuple[SiteData, Ints]]:
    """Each trial of a target .mat: the site with its testing labels hidden, and every row's true label."""
    with about(f"{path}:"):
        arrays = _load_mat(path)
        if not set(_TRIAL_PARTS) <= set(arrays):
            raise InputError(f"a target file needs {', '.join(_TRIAL_PARTS)}.")
        cells = arrays[_TRIAL_PARTS[0]]
        trials = []
        for index in range(cells.size if cells.dtype == object else 1):
            trial = _trial(arrays, index)
            site = site_from_matrix(trial, name, {}, "truth")
            trials.append(
                (replace(site, labels=np.where(np.isnan(trial["y"]), UNLABELLED, site.labels)), site.labels)
            )
    return trials
