"""The Bayesian model, against plain references and against the truth of made-up sites."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression

from fedcwan.common.arrays import softmax
from fedcwan.common.data.codes import TableCoding
from fedcwan.server.learning.consensus import leverage, pooled, precisions
from fedcwan.server.learning.posterior import laplace
from fedcwan.server.learning.shares import are_picked_by_class, intercepts_for, partners_shares
from fedcwan.server.learning.views import View

seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def random_view(rng, width, classes):
    design = rng.uniform(0.5, 3, (3, 1)) * np.linalg.qr(rng.standard_normal((width, 3)))[0].T
    means = rng.standard_normal((3, len(classes)))
    return View(np.array(classes), np.full(len(classes), 50.0), design, means - means.mean(1, keepdims=True))


@pytest.mark.parametrize("classes", [[[0, 1, 2]] * 3, [[0, 1], [1, 2], [0, 1, 2]], [[0, 2]]])
def test_the_consensus_is_the_generalised_least_squares_solution(classes):
    rng = np.random.default_rng(0)
    views = [random_view(rng, 5, own) for own in classes]
    dispersions, scale = 1 + np.arange(len(views)), 2.0
    rows, goals = [np.eye(15) / np.sqrt(scale)], [np.zeros(15)]
    for view, dispersion in zip(views, dispersions, strict=True):
        roots = np.sqrt(precisions(view, scale * dispersion))[:, None]
        centring = (np.eye(len(view.classes)) - 1 / len(view.classes)) @ np.eye(3)[view.classes]
        rows.append(np.kron(roots * view.design, centring))
        goals.append((roots * view.means).ravel())
    plain = np.linalg.lstsq(np.vstack(rows), np.concatenate(goals))[0].reshape(5, 3)
    np.testing.assert_allclose(
        pooled(views, np.ones(len(views)), dispersions, scale, 3).mean, plain, atol=1e-5
    )


def test_leverage_is_how_far_the_fit_moves_with_a_view():
    rng = np.random.default_rng(1)
    views, ones = [random_view(rng, 5, [0, 1]) for _ in range(3)], np.ones(3)
    before, moved = pooled(views, ones, ones, 1.0, 2), 0.0
    first = views[0]
    for direction in range(3):
        step = np.outer(np.eye(3)[direction], [1, -1])
        views[0] = View(first.classes, first.counts, first.design, first.means + step)
        moved += (first.design @ (pooled(views, ones, ones, 1.0, 2).mean - before.mean))[direction, 0]
    assert leverage(first, before, 1.0) == pytest.approx(moved)


def test_laplace_finds_the_ridge_estimate_and_nearly_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 2))
    y = (rng.random(60) < expit(X @ [1.0, -0.5])).astype(int)
    evidence, mode, _ = laplace(X, np.zeros((60, 2)), np.eye(2)[y], 1)
    # The difference of two coefficients with variance 1 has variance 2.
    reference = LogisticRegression(C=2, fit_intercept=False, tol=1e-10).fit(X, y).coef_[0]
    np.testing.assert_allclose(mode[:, 1] - mode[:, 0], reference, atol=1e-3)
    draws = np.sqrt(2) * rng.standard_normal((2, 100_000))
    sampled = logsumexp(np.log(expit((2 * y[:, None] - 1) * (X @ draws))).sum(axis=0)) - np.log(100_000)
    assert evidence == pytest.approx(sampled, abs=0.1)


@seeded
@given(st.integers(0, 10**6), st.integers(2, 12), st.floats(0.01, 10))
def test_intercepts_give_the_shares_that_are_asked_for(seed, classes, spread):
    rng = np.random.default_rng(seed)
    logits, shares = spread * rng.standard_normal((300, classes)), softmax(2 * rng.standard_normal(classes))
    reached = softmax(logits + intercepts_for(logits, shares)).mean(axis=0)
    np.testing.assert_allclose(reached, shares, atol=2e-4)


def test_partners_that_agree_on_shares_pass_them_on_and_others_are_drawn_to_even_ones():
    both = np.arange(2)
    alike = partners_shares([(both, np.array([3.0, 97]), 1.0), (both, np.array([30.0, 970]), 0.2)], 2)
    np.testing.assert_allclose(alike, [0.03, 0.97])
    unlike = partners_shares([(both, np.array([1.0, 99]), 1.0), (both, np.array([9.0, 91]), 1.0)], 2)
    assert 0.05 < unlike[0] < 0.2


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([3, 3], True),
        ([5, 5, 5, 2], True),
        ([3, 3, 0], True),
        ([9, 1], False),
        ([10, 0], False),
        ([0, 0], False),
    ],
)
def test_equal_counts_mean_that_labels_were_picked_by_class(counts, expected):
    assert are_picked_by_class(np.array(counts), 100) is expected
    assert not are_picked_by_class(np.array(counts), sum(counts))


@seeded
@given(st.integers(0, 10**6), st.integers(10, 400), st.sampled_from([1e-200, 1e-3, 7.0, 1e200]))
def test_codes_are_bounded_and_do_not_depend_on_units(seed, rows, unit):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.standard_cauchy(rows), rng.integers(0, 3, rows), np.ones(rows)])
    values[rng.random(values.shape) < 0.1] = np.nan
    counts = np.array([0, 3, 0])
    coding, rescaled = TableCoding.fit(values, counts), values * [unit, 1, unit]
    np.testing.assert_allclose(TableCoding.fit(rescaled, counts)(rescaled), coding(values), atol=1e-6)
    assert np.abs(coding(np.array([[1e300, np.nan, -1e300]]))).max() < 8


def test_a_coding_holds_no_row_s_value():
    values = np.random.default_rng(0).lognormal(size=(120, 4))
    assert not np.isin(TableCoding.fit(values, np.zeros(4, int)).coding.knots, values).any()
