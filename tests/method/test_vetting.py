"""A partner is believed until there is evidence against it, and its weight is the one that it has."""

import numpy as np
import pandas as pd
import pytest
from method.sites import SHARED, accuracy, few, fit, site, source
from sklearn.metrics import roc_auc_score

from fedcwan.client.source import ExactSource
from fedcwan.common.errors import InputError
from fedcwan.common.matching import propose_study
from fedcwan.common.messages import SummaryRequest
from fedcwan.common.reading import site_from_arrays
from fedcwan.server.trust.skill import is_plausible


def rising(seed, columns, rows=400, share=0.5, step=0.6):
    """Every column rises with the class."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(rows) < share).astype(int)
    values = rng.standard_normal((rows, columns)) + step * labels[:, None]
    return pd.DataFrame(values, columns=SHARED[:columns]), labels


def flags(model):
    return {entry["name"]: entry["flags"] for entry in model.audit_["sources"]}


def auroc(model, labels):
    return roc_auc_score(labels, model.label_distributions_[:, 1])


@pytest.mark.parametrize("columns", [1, 2, 3, 8])
@pytest.mark.parametrize("seed", range(3))
def test_a_lone_partner_from_the_same_distribution_is_used(columns, seed):
    X, y = rising(seed, columns)
    model = fit(X, None, {"north": rising(seed + 10, columns)})
    assert (source(model, "north")["status"], flags(model)) == ("used", {"north": []})
    assert auroc(model, y) > roc_auc_score(y, X.sum(axis=1)) - 0.03


def test_random_labels_with_few_events_accuse_no_sound_partner():
    partners = {name: rising(seed, 6, 1500, 0.08, 0.3) for seed, name in enumerate("abc", start=100)}
    for seed in range(12):
        X, y = rising(seed, 6, 600, 0.08, 0.3)
        model = fit(X, np.where(np.arange(600) < 50, y, -1), partners)
        assert all(entry["status"] != "excluded" for entry in model.audit_["sources"])


def swapped(pair):
    return pair[0], 1 - pair[1]


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_one_against_one_stops_until_labels_decide_and_copies_count_once(copies, names):
    X, y = rising(0, 6)
    values, labels = swapped(rising(2, 6))
    partners = {names[0]: rising(1, 6)}
    for copy in range(copies):
        rows = np.random.default_rng(copy).permutation(400)[: 400 - 5 * copy]
        partners[f"{names[1]}{copy}"] = values.iloc[rows], labels[rows]
    with pytest.raises(InputError, match=r"contradict each other.*Label a few rows"):
        fit(X, None, partners)
    model = fit(X, few(y, 10), partners)
    found = flags(model)
    assert found.pop(names[0]) == []
    assert sorted(found.values()) == [["classes_swapped"], *[["duplicate"]] * (copies - 1)]
    assert auroc(model, y) > 0.8


def test_two_against_one_needs_no_labels():
    X, y = rising(0, 6)
    model = fit(X, None, {"a": swapped(rising(1, 6)), "b": rising(2, 6), "c": rising(3, 6)})
    assert flags(model) == {"a": ["classes_swapped"], "b": [], "c": []}
    assert auroc(model, y) > 0.8


def test_enough_labels_overturn_a_swapped_majority():
    X, y = rising(0, 6)
    model = fit(X, few(y, 25), {"a": swapped(rising(1, 6)), "b": swapped(rising(2, 6)), "c": rising(3, 6)})
    assert [entry["weight"] for entry in model.audit_["sources"]] == [0, 0, 1]


def test_a_copy_changes_nothing():
    X, _ = rising(0, 6)
    partners = {"a": rising(1, 6), "b": rising(2, 6)}
    twice = fit(X, None, partners | {"c": partners["a"]})
    assert "'a'" in source(twice, "c")["reason"]
    np.testing.assert_array_equal(twice.label_distributions_, fit(X, None, partners).label_distributions_)


def test_a_leaky_column_that_is_not_shared_buys_no_weight():
    (X, y), (values, labels) = rising(0, 6), rising(2, 6, step=0.4)
    honest, leaky = (
        fit(X, few(y, 3), {"north": rising(1, 6), "south": (own, labels)})
        for own in (values, values.assign(billing_code=labels + 0.1 * values["age"]))
    )
    assert [e["trust"] for e in leaky.audit_["sources"]] == [e["trust"] for e in honest.audit_["sources"]]
    assert (source(leaky, "north")["weight"], source(leaky, "north")["flags"]) == (1, [])


def test_a_small_partner_is_told_that_it_has_no_fault():
    X, _ = rising(0, 6)
    entry = source(fit(X, None, {"big": rising(1, 6, 3000), "small": rising(2, 6, 80)}), "small")
    assert (entry["status"], "no fault" in entry["reason"]) == ("down-weighted", True)


def test_the_weights_are_the_partners_real_shares_in_the_result():
    """Each partner alone sees an effect of its own column. The result mixes the two as the weights say."""

    def partner(seed, rows, column):
        values, labels = rising(seed, 8, rows)
        # Without sampling error, so that only the one effect tells the partners apart.
        values += 0.6 * labels[:, None] - values.groupby(labels).transform("mean")
        values[column] += 0.35 * labels
        return values, labels

    X, _ = rising(0, 8, 3000)
    model = fit(X, None, {"big": partner(1, 3000, "age"), "small": partner(2, 150, "pulse")})
    logits = np.log(model.label_distributions_) @ [-1, 1]
    slopes = np.linalg.lstsq(X.assign(one=1), logits)[0][:8]
    big, small = slopes[:2] - slopes[2:].mean()
    assert small / big == pytest.approx(source(model, "small")["weight"], abs=0.15)
    assert source(model, "small")["weight"] < 0.7


def test_good_labels_overrule_drifted_partners():
    def batch(seed, drift):
        rng = np.random.default_rng(seed)
        centres = np.random.default_rng(7).standard_normal((6, 8))
        centres += drift * np.random.default_rng(8).standard_normal((6, 8))
        labels = np.arange(420) % 6
        return pd.DataFrame(centres[labels] + 0.25 * rng.standard_normal((420, 8)), columns=SHARED), labels

    X, y = batch(0, 1.5)
    partners = {"north": batch(1, 0), "south": batch(2, 0)}
    assert accuracy(fit(X, None, partners), y) < 0.8
    assert accuracy(fit(X, few(y, 2), partners), y) > 0.95


def test_a_summary_that_cannot_be_true_is_told_from_one_that_can():
    data = site_from_arrays(*site(1), name="north")[0]
    summary = ExactSource(data, propose_study(data, [data]), 0).answer(0, SummaryRequest())
    assert is_plausible(summary)
    for change in ({"covariance": -summary.covariance}, {"code_means": 10 * summary.code_means}):
        assert not is_plausible(summary.model_copy(update=change))


def test_a_copy_of_most_of_a_partner_s_rows_does_not_break_a_tie():
    values, labels = swapped(rising(2, 6))
    partners = {"a": rising(1, 6), "b": (values, labels), "c": (values[:320], labels[:320])}
    with pytest.raises(InputError, match="contradict each other"):
        fit(rising(0, 6)[0], None, partners)


def test_partners_with_classes_that_the_target_lacks_cost_nothing():
    X, y = site(0, classes=4, strength=2.5)
    X, y = X[y < 2], y[y < 2]
    model = fit(
        X,
        few(y, 5),
        {name: site(seed, classes=4, strength=2.5) for name, seed in zip("ab", (1, 2), strict=True)},
    )
    assert accuracy(model, y) > 0.98
    assert flags(model) == {"a": [], "b": []}


@pytest.mark.parametrize("seed", range(4))
def test_a_partner_that_lacks_a_class_contradicts_nobody(seed):
    def graded(rng, classes):
        y = np.arange(300) % classes
        return pd.DataFrame(rng.standard_normal((300, 4)) + 0.7 * y[:, None], columns=SHARED[:4]), y

    rng = np.random.default_rng(seed)
    model = fit(graded(rng, 3)[0], None, {"north": graded(rng, 3), "south": graded(rng, 2)})
    assert all(entry["weight"] > 0 for entry in model.audit_["sources"])


def test_where_every_partner_is_contradicted_one_that_cannot_be_checked_sets_no_shares():
    (X, y), (north, labels), (south, others) = (site(seed, 600, classes=2) for seed in range(3))
    kept = (others == 1) | (few(others, 40) >= 0)
    unchecked = south[SHARED].add_prefix("own ")[kept], 1 - others[kept]
    model = fit(X, few(y, 25), {"north": (north, 1 - labels), "south": unchecked})
    assert [source(model, name)["weight"] for name in ("north", "south")] == [0, 0]
    assert accuracy(model, y) == accuracy(fit(X, few(y, 25)), y)
