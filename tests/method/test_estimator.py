import pickle

import numpy as np
import pytest
from method.sites import accuracy, few, fit, site, source
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedcwan import CWANClassifier


@parametrize_with_checks(
    [CWANClassifier(random_state=0)],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 marks an unlabelled row"},
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_seed_decides_the_result_and_the_order_of_sources_does_not():
    X, y = site(0)
    sources = {"north": site(1), "south": site(2), "west": site(3)}
    first = fit(X, few(y, 3), sources)
    second = clone(first).fit(X, few(y, 3), sources=dict(reversed(sources.items())))
    other = clone(first).set_params(random_state=1).fit(X, few(y, 3), sources=sources)
    np.testing.assert_array_equal(first.label_distributions_, second.label_distributions_)
    assert first.audit_ == second.audit_
    assert not np.array_equal(first.label_distributions_, other.label_distributions_)


def test_new_rows_are_labelled_well_and_each_on_its_own():
    X, y = load_digits(return_X_y=True)
    model = pickle.loads(pickle.dumps(fit(X[::2], few(y[::2], 5))))
    together = model.predict_proba(X[1::2])
    known = few(y[::2], 5) >= 0
    plain = LogisticRegression(max_iter=1000).fit(X[::2][known], y[::2][known])
    assert (together.argmax(axis=1) == y[1::2]).mean() > plain.score(X[1::2], y[1::2]) + 0.03
    np.testing.assert_allclose(model.predict_proba(X[[7]])[0], together[3], atol=1e-12)


@pytest.mark.parametrize("count", [0, 1, 50])
def test_any_number_of_sources(count):
    X, y = site(0)
    model = fit(X, few(y, 3), {f"site{seed}": site(seed, 120) for seed in range(1, count + 1)})
    assert len(model.audit_["sources"]) == count
    assert model.audit_["rounds"] <= 4
    assert all(0.5 <= entry["conditional_weight"] < 1 for entry in model.audit_["sources"])
    assert accuracy(model, y) > 0.7


def test_hundreds_of_classes_with_one_label_each():
    rng = np.random.default_rng(0)
    y = np.arange(1600) % 200
    X, other = (
        3 * rng.standard_normal((200, width))[y] + rng.standard_normal((1600, width)) for width in (30, 20)
    )
    model = fit(X, few(y, 1), {"north": (other, y)})
    assert accuracy(model, y) > 0.95
    assert model.audit_["accuracy"] is None


def test_sources_that_lack_classes_still_teach_the_rest():
    X, y = site(0, 400, classes=4)
    sources = {}
    for lacking in range(3):
        values, labels = site(lacking + 1, 400, classes=4)
        sources[f"site{lacking}"] = values[labels != lacking], labels[labels != lacking]
    model = fit(X, few(y, 1), sources)
    assert source(model, "site1")["class_recall"][1] is None
    assert accuracy(model, y) > accuracy(fit(X, few(y, 1)), y) + 0.15


def test_a_source_with_only_small_classes_is_absent():
    X, y = site(0)
    entry = source(fit(X, few(y, 3), {"tiny": site(1, 9)}), "tiny")
    assert (entry["status"], entry["weight"]) == ("absent", 0)
    assert "enough rows" in entry["reason"]


def test_given_labels_are_kept_and_are_not_suggested():
    X, y = site(0)
    given = few(y, 5)
    given[0] = (given[0] + 1) % 3
    model = fit(X, given)
    np.testing.assert_array_equal(model.transduction_[given >= 0], given[given >= 0])
    assert len(set(model.label_next_)) == 100
    assert (given[model.label_next_] < 0).all()


def test_sparse_and_dense_counts_agree():
    X, y = load_digits(return_X_y=True)
    dense, thin = (fit(form(X[:400]), few(y[:400], 3)) for form in (np.asarray, sparse.csr_array))
    assert (dense.transduction_ == thin.transduction_).mean() > 0.99


def test_a_wide_table_s_units_and_order_change_nothing():
    X, y = load_digits(return_X_y=True, as_frame=True)
    X, y = X[:400], few(y[:400].to_numpy(), 3)
    changed = X.assign(pixel_3_3=X["pixel_3_3"] * 1e4)[X.columns[::-1]]
    np.testing.assert_allclose(
        fit(X, y).label_distributions_, fit(changed, y).label_distributions_, atol=0.02
    )


def test_a_target_larger_than_its_sample_is_labelled_whole():
    X, y = site(0, 12_000, strength=1.5)
    model = fit(X, few(y, 3))
    assert model.label_distributions_.shape == (12_000, 3)
    assert accuracy(model, y) > 0.95


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"method": "magic"}, "federated"), ({"device": "cuda:99"}, "no GPU"), ({"kind": "image"}, "table")],
)
def test_a_wrong_setting_is_named(settings, words):
    with pytest.raises(ValueError, match=words):
        fit(*site(0), **settings)
