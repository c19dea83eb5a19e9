"""What holds for any small table."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from reading.support import read

from fedcwan import CWANClassifier
from fedcwan.common.errors import InputError
from fedcwan.common.reading import ReadOptions, read_like

WORDS = ["NA", "?", "", "yes", "No", "a", "B", "1", "1.0", "2,5", "<3", "4 kg", "2024-02-30", "13/01/2020"]
CELLS = [
    st.floats(),
    st.floats(-5, 5),
    st.integers(-3, 3),
    st.integers(),
    st.booleans(),
    st.dates(),
    st.text(max_size=4),
    st.sampled_from(WORDS),
    st.none() | st.integers(0, 9) | st.sampled_from(WORDS),
]


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


@st.composite
def any_site(draw):
    rows = draw(st.integers(2, 24))

    def cells(kind):
        return draw(st.lists(kind, min_size=rows, max_size=rows))

    names = draw(st.lists(st.sampled_from("abcde"), min_size=1, max_size=4, unique=True))
    table = pd.DataFrame({name: cells(draw(st.sampled_from(CELLS))) for name in names})
    return table, ["ill", "well", *cells(st.sampled_from(["ill", "well", "other", None]))[2:]]


@examples(60)
@given(any_site(), st.lists(any_site(), max_size=2))
def test_any_table_gives_probabilities_or_a_refusal(target, sources):
    model = CWANClassifier(random_state=0)
    try:
        model.fit(*target, sources={f"site{index}": source for index, source in enumerate(sources)})
    except InputError as error:
        assert str(error).startswith(("target:", "site"))
        return
    for probabilities in (model.label_distributions_, model.predict_proba(target[0])):
        assert probabilities.shape == (len(target[0]), len(model.classes_))
        assert (probabilities >= 0).all()
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


@examples(150)
@given(any_site(), st.sampled_from(",;\t"))
def test_any_file_is_refused_or_coded_alike_for_training_and_prediction(tmp_path_factory, site, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    site[0].assign(label=site[1]).to_csv(path, index=False, sep=separator, errors="replace")
    try:
        data = read(path, ReadOptions())
    except InputError as error:
        assert str(error).startswith("north")
        return
    assert not np.isinf(data.values).any()
    [again] = read_like(path, data.layout, ReadOptions())
    np.testing.assert_array_equal(again.values, data.values)


def measured_site(rng, rows):
    ill = np.arange(rows) % 2
    table = pd.DataFrame(
        {
            "level": rng.normal(size=rows) + ill,
            "count": rng.poisson(3 + ill),
            "skewed": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(ill, 2)),
            "flag": (rng.random(rows) < 0.3 + 0.3 * ill).astype(int),
            "serial": np.arange(rows),
            "ward": rng.choice(["east", "west", "north"], rows),
        }
    )
    return table.assign(twin=table["level"]), ill


@examples(12)
@given(st.integers(0, 2**32))
def test_column_order_and_units_change_nothing(seed):
    rng = np.random.default_rng(seed)
    (X, y), (X_north, y_north) = measured_site(rng, 40), measured_site(rng, 60)
    y[6:] = -1

    def results(X, X_north):
        model = CWANClassifier(random_state=0).fit(X, y, sources={"north": (X_north, y_north)})
        return np.stack([model.label_distributions_, model.predict_proba(X)])

    def shuffled(table):
        return table[rng.permutation(table.columns)]

    def in_other_units(table):
        numbers = table.columns.drop("ward")
        scales = 10 ** rng.uniform(-6, 6, len(numbers))
        return table.assign(**((table[numbers] + rng.uniform(-300, 300, len(numbers))) * scales))

    expected = results(X, X_north)
    np.testing.assert_array_equal(results(shuffled(X), shuffled(X_north)), expected)
    np.testing.assert_allclose(results(in_other_units(X), in_other_units(X_north)), expected, atol=1e-3)
