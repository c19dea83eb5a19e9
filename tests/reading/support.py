"""A small hospital table, and ways to compare what was read."""

import numpy as np
import pandas as pd

from fedcwan.common.reading import ReadOptions, read_site, site_from_arrays

OPTIONS = ReadOptions(id="id")


def patients(rows=40, seed=0, labelled=None):
    rng = np.random.default_rng(seed)
    ill = np.arange(rows) % 2
    table = pd.DataFrame(
        {
            "id": [f"{number:05d}" for number in rng.permutation(9000)[:rows]],
            "age": rng.integers(30, 60, rows) + 10 * ill,
            "blood pressure": (rng.normal(120, 10, rows) + 15 * ill).round(1),
            "cost": rng.normal(0, 3000, rows).round(2),
            "pain": rng.choice(["none", "mild", "sévère, at rest"], rows),
            "smoker": rng.choice(["yes", "no"], rows),
            "seen": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 365, rows), "D"),
            "label": np.where(ill, "disease", "healthy"),
        }
    )
    table["seen"] = table["seen"].dt.strftime("%Y-%m-%d")
    if labelled is not None:
        table.loc[labelled:, "label"] = None
    return table


def read(path, options=OPTIONS, role="target"):
    return read_site(path, options, name="north", role=role)


def site(name, labels=None, **columns):
    return site_from_arrays(pd.DataFrame(columns), labels, name=name)[0]


def names(data):
    return [column.name for column in data.layout.columns]


def column(data, name):
    return data.values[:, names(data).index(name)]


def assert_same(actual, expected):
    np.testing.assert_allclose(actual.values, expected.values, rtol=1e-12)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    assert actual.ids == expected.ids
