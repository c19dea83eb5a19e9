"""The estimator's input: DataFrames, arrays, lists and sparse matrices."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Ints, Matrix
from fedcwan.common.errors import InputError
from fedcwan.common.limits import check_class_count
from fedcwan.common.reading.context import about
from fedcwan.common.reading.labels import group_spellings
from fedcwan.common.reading.matrices import as_matrix, matrix_site
from fedcwan.common.reading.names import tidy
from fedcwan.common.reading.new_rows import rows_like
from fedcwan.common.reading.options import ReadOptions
from fedcwan.common.reading.summary import with_label_notes
from fedcwan.common.reading.table import site_from_table
from fedcwan.common.reading.typed import frame_table
from fedcwan.common.site_data import Kind, Layout, SiteData
from fedcwan.common.study import Study


def _is_frame(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def _is_table(X: Any) -> bool:
    """A DataFrame of numbers whose columns are merely numbered is a matrix, as in scikit-learn."""
    return _is_frame(X) and (
        any(isinstance(name, str | tuple) for name in X.columns)
        or any(kind.kind not in "biuf" for kind in X.dtypes)
    )


def _checked(X: Any) -> Matrix:
    from sklearn.utils import check_array

    checked = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    # Lists that hold None.
    return checked.astype(float) if checked.dtype == object else checked


def site_from_arrays(
    X: Any, y: Any, *, name: str, kind: Kind | None = None, private_in: Study | None = None
) -> tuple[SiteData, Any]:
    """The site, and an array with the value that `y` has for each of its classes."""
    with about(f"{name}:"):
        if _is_table(X):
            options = ReadOptions(private_in=private_in)
            site = site_from_table(frame_table(X), options, name, label=None, needs_label=False)
        else:
            site = matrix_site(name, _checked(X))
        labels, values = (site.labels, np.empty(0)) if y is None else _labels(y, merge=_is_table(X))
        if len(labels) != len(site.labels):
            raise InputError(
                f"X and y have inconsistent numbers of samples: {len(site.labels):,} and {len(labels):,}. "
                "Give one label a row, with -1 or None for an unlabelled row."
            )
    classes = tuple(str(value) if isinstance(value, str) else tidy(str(value)) for value in values)
    site = replace(site, labels=labels, classes=classes, kind=kind, is_private=private_in is not None)
    return with_label_notes(site), values


def _labels(y: Any, *, merge: bool) -> tuple[Ints, Any]:
    """`merge` reads text as in a table's label column, where case and spacing do not count."""
    import pandas as pd
    from sklearn.utils import column_or_1d
    from sklearn.utils.multiclass import check_classification_targets

    # As one array, a list's numbers would turn into text beside text, and into floats beside NaN.
    # So would pandas' nullable integers.
    is_mixed = isinstance(y, list | tuple) or not isinstance(getattr(y, "dtype", np.dtype(int)), np.dtype)
    y = column_or_1d(np.asarray(y, object if is_mixed else None), warn=True)
    indices, found = pd.factorize(y)
    is_class = np.array([not _means_unlabelled(value) for value in found], bool)
    values = found[is_class]
    if values.dtype == object and len(values):
        if len({isinstance(value, str) for value in values}) > 1:
            raise InputError("y mixes text and numbers. Use one or the other, and None for no label.")
        values = values if isinstance(values[0], str) and not is_mixed else np.array(values.tolist())
    if values.dtype.kind == "f":
        if np.isinf(values).any():
            raise InputError("Input y contains infinity. Use NaN or -1 for an unlabelled row.")
        check_classification_targets(np.repeat(values, 3))
    check_class_count(len(values))
    if merge and len(values) and isinstance(values[0], str):
        counts = np.bincount(indices[indices >= 0])[is_class]
        groups = group_spellings(values.tolist(), counts)[1]
        is_class[np.flatnonzero(is_class)[groups < 0]] = False
        commonest = {groups[place]: values[place] for place in np.lexsort((values.astype(str), counts))}
        values = np.array([commonest[group] for group in groups[groups >= 0]], values.dtype)
    classes, places = np.unique(values, return_inverse=True)
    codes = np.full(len(found) + 1, UNLABELLED)
    codes[np.flatnonzero(is_class)] = places
    return codes[indices], classes


def _means_unlabelled(value: Any) -> bool:
    # In an array of text, NumPy has turned -1 and NaN into text too.
    return bool(value.strip() in ("", "-1", "nan") if isinstance(value, str) else value == UNLABELLED)


def values_like(X: Any, layout: Layout, notes: list[str] | None = None) -> Matrix:
    """New rows, coded as the layout says. What is worth a warning is added to `notes`."""
    with about("X:"):
        if not layout.columns:
            values = as_matrix(_checked(X))
        elif not _is_frame(X):
            raise InputError("the model was fitted on a DataFrame. Give it one with the same column names.")
        else:
            [chunk] = rows_like(frame_table(X), layout, ReadOptions(), "X")
            values = chunk.values
            if notes is not None:
                notes.extend(chunk.notes)
    if values.shape[1] != layout.width:
        raise InputError(
            f"X has {values.shape[1]} features, "
            f"but CWANClassifier is expecting {layout.width} features as input."
        )
    return values
