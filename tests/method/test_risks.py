"""Probabilities are risks: they follow the class shares, wherever those come from."""

import numpy as np
import pandas as pd
import pytest
from method.sites import SHARED, few, fit, site
from scipy.special import expit
from sklearn.metrics import roc_auc_score


def ward(seed, rows=2000, share=0.03, distance=1.2):
    rng = np.random.default_rng(seed)
    died = rng.permutation(rows) < share * rows
    values = rng.standard_normal((rows, 8)) + died[:, None] * distance / np.sqrt(8)
    return pd.DataFrame(values, columns=SHARED), np.where(died, "died", "lived").astype(object)


def partners(**options):
    return {"north": ward(1, **options), "south": ward(2, **options)}


def death_rate(model, rows=slice(None)):
    return model.label_distributions_[rows, 0].mean()


@pytest.mark.parametrize("distance", [0.8, 2, 3.5, 4.5, 7])
def test_a_rare_class_stays_rare_with_no_labels(distance):
    assert 0.02 < death_rate(fit(ward(0, distance=distance)[0], None, partners(distance=distance))) < 0.045


def test_risks_are_near_the_true_ones():
    X, _ = ward(0, share=0.2)
    truth = expit(np.log(0.25) + 1.2 / np.sqrt(8) * X.sum(axis=1) - 1.2**2 / 2)
    assert np.abs(fit(X, None, partners(share=0.2)).label_distributions_[:, 0] - truth).mean() < 0.04


def test_labels_picked_by_class_leave_the_share_and_random_ones_move_it():
    X, y = ward(0, share=0.3)
    picked = np.where(few((y == "died").astype(int), 25) >= 0, y, None)
    assert death_rate(fit(X, picked, partners()), pd.isna(picked)) < 0.06
    drawn = np.where(np.arange(2000) < 150, y, None)
    assert death_rate(fit(X, drawn, partners())) == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize("labels", [0, 40, 600])
@pytest.mark.parametrize("distance", [1.2, 4])
def test_a_given_share_is_kept(labels, distance):
    X, y = ward(0, share=0.3, distance=distance)
    given = np.where(np.arange(2000) < labels, y, None)
    model = fit(X, given, partners(share=0.5, distance=distance), class_shares={"died": 0.25})
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx(0.25, abs=0.002)
    assert roc_auc_score(y == "died", model.predict_proba(X)[:, 0]) > 0.77


def test_a_share_for_one_class_of_three_leaves_the_others_to_be_learnt():
    X, _ = site(0)
    shares = fit(X, None, {"north": site(1)}, class_shares={2: 0.1}).label_distributions_.mean(axis=0)
    np.testing.assert_allclose(shares, [0.45, 0.45, 0.1], atol=0.03)


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        ({"dead": 0.1}, "no class"),
        ({"died": 7}, "between 0 and 1"),
        ({"died": float("nan")}, "between 0 and 1"),
        ({"died": 0.1, "lived": 0.5}, "add up to 0.6"),
        ({"died": 0.1, "Died": 0.2}, "twice"),
        ([0.1, 0.9], "maps classes"),
    ],
)
def test_a_wrong_share_is_named(shares, words):
    with pytest.raises(ValueError, match=words):
        fit(*ward(0, 200, 0.3), class_shares=shares)


def test_the_command_takes_shares_and_predict_repeats_a_table_s_predictions(fedcwan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (X, y) in partners(distance=4, share=0.4).items():
        X.assign(label=y if name == "north" else None).to_csv(f"{name}.csv", index=False)
    study = "simulate", "--target", "south.csv", "--source", "north=north.csv", "--out", "run"
    status, printed = fedcwan(*study, "--class-share", "died")
    assert (status, "NAME=P" in printed) == (2, True)
    assert fedcwan(*study, "--class-share", "died=0.3", "--method", "wamda")[0] == 2
    assert fedcwan(*study, "--class-share", "died=35%")[0] == 0
    assert fedcwan("predict", "run", "south.csv", "--out", "again.csv")[0] == 0
    first = pd.read_csv("run/predictions.csv")
    assert first["p_died"].mean() == pytest.approx(0.35, abs=0.002)
    pd.testing.assert_frame_equal(first, pd.read_csv("again.csv"))


def test_rows_that_plainly_form_clusters_of_other_sizes_set_the_shares():
    X, y = ward(0, share=0.5, distance=5)
    assert (fit(X, None, partners(share=0.05, distance=5)).transduction_ == y).mean() > 0.95


def test_a_list_of_known_cases_says_nothing_of_the_shares():
    X, y = ward(0, share=0.5)
    cases = np.where((y == "died") & (np.arange(2000) < 120), y, None)
    assert death_rate(fit(X, cases, partners(share=0.5)), pd.isna(cases)) == pytest.approx(0.5, abs=0.05)


def test_a_target_that_is_labelled_whole_has_its_own_shares_even_if_they_are_even():
    X, y = ward(0, 400, share=0.5)
    assert fit(X, y, partners(share=0.05)).predict_proba(X)[:, 0].mean() == pytest.approx(0.5, abs=0.03)
