import numpy as np
import pytest
from method.sites import few, fit
from sklearn.ensemble import HistGradientBoostingClassifier

from fedcwan.common.arrays import softmax
from fedcwan.server.learning.experts import forest_of
from fedcwan.server.model import Model


@pytest.mark.parametrize("classes", [2, 4])
def test_the_copied_forest_predicts_as_scikit_learn_s(classes):
    rows = np.random.default_rng(0).standard_normal((600, 5)).round(1).astype(np.float32)
    labels = (3 * rows[:, 0] * rows[:, 1]).astype(int) % classes
    fitted = HistGradientBoostingClassifier(max_iter=10).fit(rows, labels)
    np.testing.assert_allclose(softmax(forest_of(fitted)(rows)), fitted.predict_proba(rows), atol=1e-9)


def test_plenty_of_labels_learn_a_rule_that_the_saved_model_keeps(tmp_path):
    X = np.random.default_rng(0).standard_normal((2000, 8), dtype=np.float32)
    y = ((X[:, 0] > 0.5) ^ (X[:, 1] > -0.5)).astype(int)
    model = fit(X[:1000], few(y[:1000], 250))
    assert model.score(X[1000:], y[1000:]) > 0.95
    (path := tmp_path / "model.safetensors").write_bytes(model._model.to_bytes())
    np.testing.assert_array_equal(Model.load(path).predict_proba(X), model.predict_proba(X))


def test_two_useful_columns_are_found_among_hundreds():
    y = np.arange(600) % 2
    X = np.random.default_rng(0).standard_normal((600, 300))
    X[:, :2] += 2 * y[:, None]
    assert (fit(X, few(y, 20)).transduction_ == y).mean() > 0.85


def test_labels_drawn_at_random_teach_how_common_the_classes_are():
    rng = np.random.default_rng(0)
    y = (rng.random(1500) < 0.1).astype(int)
    model = fit(rng.standard_normal((1500, 4)) + y[:, None] / 2, np.where(np.arange(1500) < 150, y, -1))
    assert model.label_distributions_[:, 1].mean() == pytest.approx(0.1, abs=0.04)


def test_a_class_with_one_label_among_very_many():
    X = np.random.default_rng(0).standard_normal((16_000, 3))
    y = (X[:, 0] > 0).astype(int)
    assert fit(X, np.r_[2, y[1:]]).score(X, y) > 0.99
