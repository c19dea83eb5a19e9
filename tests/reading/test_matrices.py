"""Matrix files, and what the estimator is given."""

import numpy as np
import pandas as pd
import pytest
from reading.support import OPTIONS, column, names, patients, read
from scipy import io, sparse

from fedcwan.common.errors import InputError
from fedcwan.common.reading import (
    ReadOptions,
    mat_trials,
    read_like,
    read_truth,
    site_from_arrays,
    values_like,
)

X = np.arange(12.0).reshape(4, 3)


@pytest.fixture
def npz(tmp_path):
    def write(**arrays):
        np.savez(tmp_path / "site.npz", **arrays)
        return tmp_path / "site.npz"

    return write


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"y": [1, 0, -1, 1]}, ("0", "1")),
        ({"y": [[1.0], [0.0], [np.nan], [1.0]]}, ("0", "1")),
        ({"y": ["b", "a", "", "b"]}, ("a", "b")),
        ({"y": [0, 2, -1, 0], "classes": ["mug", "unused", "bike"]}, ("bike", "mug")),
    ],
)
def test_npz_labels(npz, arrays, classes):
    data = read(npz(X=X.astype(np.float16), **arrays))
    assert (data.classes, data.labels.tolist()) == (classes, [1, 0, -1, 1])
    assert data.values.dtype == np.float32


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": X}, "no array X"),
        ({"X": X, "y": [1, 2]}, "one label a row"),
        ({"X": X, "y": np.array([1, None, 2, 1])}, "pickle"),
        ({"X": X, "y": [1, 2, 3, 1], "classes": ["a", "b", "c"]}, "from 0"),
        ({"X": X.astype(str)}, "not a matrix of numbers"),
        ({"X": X[:0]}, "empty"),
        ({"X": X, "ids": ["a"]}, "one id a row"),
        ({"data": [1.0], "indices": [9], "indptr": [0, 1], "shape": [1, 2], "format": "csr"}, "damaged"),
    ],
)
def test_a_bad_npz_is_refused(npz, arrays, message):
    with pytest.raises(InputError, match=message):
        read(npz(**arrays))


def test_a_sparse_npz_stays_sparse(npz):
    rows = sparse.csr_array(X)
    path = npz(
        data=rows.data, indices=rows.indices, indptr=rows.indptr, shape=X.shape, format="csr", y=[0] * 4
    )
    data = read(path)
    [chunk] = read_like(path, data.layout, OPTIONS)
    for values in (data.values, chunk.values):
        np.testing.assert_array_equal(values.toarray(), X)


def test_the_authors_mat_files(tmp_path):
    def cells(*trials):
        return np.array([[*trials, None]], object)[:, :-1]

    source, target = tmp_path / "source.mat", tmp_path / "target.mat"
    io.savemat(source, {"source_features": X, "source_labels": [[1], [2], [2], [1]]})
    labels = np.array([[1], [2]], np.uint8)
    io.savemat(
        target,
        {
            "training_features": cells(X[:2], X[2:]),
            "training_labels": cells(labels, labels),
            "testing_features": cells(X[2:], X[:2]),
            "testing_labels": cells(labels[::-1], labels),
        },
    )
    assert read(source, role="source").labels.tolist() == [0, 1, 1, 0]
    data = read(target)
    assert (data.classes, data.labels.tolist()) == (("1", "2"), [0, 1, -1, -1])
    assert read_truth(target, data, OPTIONS) == ("1", "2", "2", "1")
    _, (second, truth) = mat_trials(target)
    np.testing.assert_array_equal(second.values, X[[2, 3, 0, 1]])
    assert (second.labels.tolist(), truth.tolist()) == ([0, 1, -1, -1], [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("y", "values"),
    [
        ([10, 2, -1, 10], [2, 10]),
        ([10, 2, None, 10], [2, 10]),
        (np.array([10, 2, np.nan, 10]), [2.0, 10.0]),
        (pd.Series([10, 2, None, 10], dtype="Int64"), [2, 10]),
        (["b", "B", -1, "b"], ["B", "b"]),
        (np.array(["b", "a", -1, "b"]), ["a", "b"]),
        (pd.Series(["b", "a", None, "b"], dtype="category"), ["a", "b"]),
        ([True, False, None, True], [False, True]),
    ],
)
def test_classes_keep_their_values_and_numpys_order(y, values):
    data, found = site_from_arrays(X, y, name="target")
    assert data.labels.tolist() == [1, 0, -1, 1]
    assert [(type(value), value) for value in found.tolist()] == [(type(value), value) for value in values]


def test_beside_a_table_the_case_of_labels_does_not_count():
    data, found = site_from_arrays(patients(6).drop(columns="label"), [*"bBba", "?", None], name="target")
    assert (data.labels.tolist(), found.tolist()) == ([1, 1, 1, 0, -1, -1], ["a", "b"])


def test_the_callers_arrays_are_not_changed():
    given = np.float32([[1, np.inf], [np.nan, 2]])
    dense, rows = given.copy(), sparse.csr_array(given)
    np.testing.assert_array_equal(
        site_from_arrays(dense, None, name="t")[0].values, [[1, np.nan], [np.nan, 2]]
    )
    np.testing.assert_array_equal(
        site_from_arrays(rows, None, name="t")[0].values.toarray(), [[1, 0], [0, 2]]
    )
    np.testing.assert_array_equal(dense, given)
    np.testing.assert_array_equal(rows.toarray(), given)


def test_a_data_frame_is_read_as_its_file_is(save):
    table = patients().drop(columns=["id", "label"])
    typed = table.assign(
        age=table.age.astype("Int64"),
        cost=table.cost.astype(object).where(table.index != 3, "?"),
        seen=pd.to_datetime(table.seen).dt.tz_localize("UTC"),
        pain=table.pain.astype("category"),
        smoker=pd.arrays.SparseArray(table.smoker == "yes"),
    )
    expected = read(save(table.assign(cost=typed.cost)), ReadOptions())
    data = site_from_arrays(typed, None, name="target")[0]
    np.testing.assert_array_equal(data.values, expected.values)
    np.testing.assert_array_equal(values_like(typed.iloc[5:6, ::-1], data.layout), expected.values[5:6])


def test_odd_column_types_do_no_harm():
    table = pd.DataFrame(
        {
            "stay": pd.to_timedelta([1, 2, 2, 1], "D"),
            "band": pd.cut([1, 9, 9, 9], 2),
            "month": pd.period_range("2020-01", periods=2, freq="M").repeat(2),
            "lists": [[1], [2], [], None],
            "bytes": [b"\xff", b"\xfe", b"", None],
            "huge": [10**30, 1, 2, 2],
        }
    )
    data = site_from_arrays(table, None, name="target")[0]
    assert names(data) == ["band", "huge", "month", "stay"]
    assert column(data, "stay").tolist() == [86400, 172800, 172800, 86400]
