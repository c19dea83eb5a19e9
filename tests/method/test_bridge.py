"""What the rounds teach through the bridge, and what they leave alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from method.sites import SHARED, few, fit, site, source
from sklearn.datasets import make_moons
from sklearn.metrics import log_loss, roc_auc_score

from fedcwan.client.source import ExactSource
from fedcwan.common.bridge import Bridge
from fedcwan.common.errors import InputError
from fedcwan.common.matching import propose_study
from fedcwan.common.messages import ClassMeans, ErrorCode, Failure, SummaryRequest
from fedcwan.common.reading import site_from_arrays
from fedcwan.server.cwan.layers import first_bridge
from fedcwan.server.model import Model
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.problem import Problem


def xor(seed, rows=600):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((rows, 6))
    labels = (values[:, 0] * values[:, 1] > 0) ^ (rng.random(rows) < 0.05)
    # Each site has units of its own.
    return pd.DataFrame(values * (1 + seed) + seed, columns=SHARED[:6]), labels.astype(int)


def moons(seed, rows=600):
    values, labels = make_moons(rows, noise=0.2, random_state=seed)
    return pd.DataFrame(values, columns=SHARED[:2]), labels


X, Y = xor(0)
SOUND = {"north": xor(1), "south": xor(2)}


def auroc(model, labels=Y):
    return roc_auc_score(labels, model.label_distributions_[:, 1])


def values_of(frame):
    return site_from_arrays(frame, Y, name="target")[0].values


def run(change=None, sources=SOUND, rounds=2):
    target = replace(site_from_arrays(X, Y, name="target")[0], labels=np.full(len(Y), -1))
    sites = tuple(site_from_arrays(*pair, name=name)[0] for name, pair in sources.items())
    study = propose_study(target, sites).model_copy(update={"rounds": rounds, "returns_result": True})

    def tampering(name, reply):
        return change(name, reply) if change and isinstance(reply, ClassMeans) else reply

    return run_federated(Problem(target, sites, study), tampering=tampering)


def test_an_interaction_reaches_the_predictions_and_the_saved_model(tmp_path):
    outcome = run()
    assert roc_auc_score(Y, outcome.probabilities[:, 1]) > 0.9
    assert log_loss(Y, outcome.probabilities) < 0.4
    assert [entry.status for entry in outcome.audit.sources] == ["used", "used"]
    assert outcome.audit.bridge.share > 0.9
    (tmp_path / "model").write_bytes(outcome.model.to_bytes())
    model, (new, labels) = Model.load(tmp_path / "model"), xor(5)
    np.testing.assert_allclose(model.predict_proba(values_of(X)), outcome.probabilities, atol=1e-5)
    assert roc_auc_score(labels, model.predict_proba(values_of((new - 5) / 6))[:, 1]) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_random_class_means_teach_nothing(seed):
    rng = np.random.default_rng(seed)

    def at_random(name, reply):
        arrays = {"means": reply.means, "unit_means": reply.unit_means}
        return reply.model_copy(
            update={key: rng.random(own.shape, np.float32) for key, own in arrays.items()}
        )

    try:
        reached = roc_auc_score(Y, run(at_random).probabilities[:, 1])
    except InputError:
        reached = 0.5
    assert reached < 0.7


def test_the_second_round_improves_on_the_first():
    assert log_loss(Y, run().probabilities) < log_loss(Y, run(rounds=1).probabilities) - 0.02


def test_two_moons():
    values, labels = moons(0)
    assert auroc(fit(values, None, {"north": moons(1), "south": moons(2)}), labels) > 0.98


def test_categories_and_gaps_go_through_the_bridge():
    def table(seed):
        values, labels = xor(seed, 900)
        values["age"] = np.where(values["age"] > seed, "old", "young")
        values.loc[::9, "weight"] = np.nan
        return values, labels

    values, labels = table(0)
    assert auroc(fit(values, None, {"north": table(1), "south": table(2)}), labels) > 0.9


def test_large_private_sites_teach_it_too_and_small_ones_spend_nothing_on_it():
    assert auroc(fit(X, None, {"north": xor(1, 4000), "south": xor(2, 4000)}, epsilon=4)) > 0.9
    assert fit(X, few(Y, 5), {"north": xor(1, 300)}, epsilon=4).audit_["bridge"] is None


@pytest.mark.parametrize("epsilon", [None, 4])
def test_a_logistic_curve_is_not_taken_for_an_effect(epsilon):
    def ward(seed, rows, share):
        rng = np.random.default_rng(seed)
        labels = (rng.random(rows) < share).astype(int)
        return pd.DataFrame(rng.standard_normal((rows, 8)) + 1.8 * labels[:, None], columns=SHARED), labels

    values, labels = ward(0, 1000, 0.5)
    model = fit(
        values, None, {"north": ward(1, 10_000, 0.05), "south": ward(2, 10_000, 0.05)}, epsilon=epsilon
    )
    assert auroc(model, labels) > 0.995


def test_the_bridge_tells_noise_and_swapped_classes_from_sound_ones():
    values, labels = xor(3)
    shuffled = np.random.default_rng(0).permutation(labels)
    model = fit(X, None, SOUND | {"noise": (values, shuffled), "swapped": (xor(4)[0], 1 - xor(4)[1])})
    assert auroc(model) > 0.9
    assert (source(model, "noise")["flags"], source(model, "swapped")["flags"]) == (
        ["no_signal"],
        ["classes_swapped"],
    )


def test_the_target_s_labels_overrule_an_interaction_that_does_not_hold_there():
    own = (X["weight"] > 0).astype(int).to_numpy()
    assert auroc(fit(X, few(own, 25), SOUND), own) > 0.9


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("epsilon", [None, 4])
def test_the_conditional_weight_by_itself_ranks_bad_sources_last(classes, epsilon):
    (values, labels), (third, thirds), (fourth, fourths) = (site(seed, 600, classes) for seed in (0, 3, 4))
    sources = {"north": site(1, 600, classes), "south": site(2, 600, classes)}
    sources["noise"] = third, np.random.default_rng(0).permutation(thirds)
    sources["swapped"] = fourth, np.where(fourths < 2, 1 - fourths, fourths)
    model = fit(values, few(labels, 3), sources, epsilon=epsilon)
    weights = {name: source(model, name)["conditional_weight"] for name in sources}
    assert max(weights["noise"], weights["swapped"]) < min(weights["north"], weights["south"]) - 0.02


def test_what_the_first_round_taught_outlasts_every_site():
    asked = []

    def leave(name, reply):
        asked.append(name)
        return reply if asked.count(name) == 1 else Failure(error=ErrorCode.INTERNAL)

    outcome = run(leave)
    assert roc_auc_score(Y, outcome.probabilities[:, 1]) > 0.85
    assert all(entry.dropped_out and entry.weight for entry in outcome.audit.sources)


def test_a_small_site_that_stays_does_not_undo_it():
    asked = []

    def leave(name, reply):
        asked.append(name)
        return Failure(error=ErrorCode.INTERNAL) if name == "north" and asked.count(name) > 1 else reply

    outcome = run(leave, {"north": xor(1, 3000), "small": xor(2, 60)})
    assert roc_auc_score(Y, outcome.probabilities[:, 1]) > 0.85


def test_a_tiny_private_site_does_not_choose_the_bridge():
    sources = {"north": xor(1, 4000), "south": xor(2, 4000), "tiny": xor(3, 50)}
    assert auroc(fit(X, None, sources, epsilon=4)) > 0.9


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([0, 1e-30, 1, 1e3]),
    st.sampled_from([0, 1e-30, 1e7]),
    st.sampled_from(["own", "none", "zero", "random", "ones"]),
)
def test_no_figures_on_the_bridge_break_a_run_or_outweigh_two_sound_sites(size, noise, covariance):
    def lie(name, reply):
        rng, shape = np.random.default_rng(0), reply.unit_covariance.shape
        matrices = {"own": reply.unit_covariance, "none": np.zeros((0, 0)), "zero": np.zeros(shape)}
        matrices |= {"random": rng.uniform(-1, 1, shape), "ones": np.ones(shape)}
        arrays = {
            "unit_means": size * rng.random(reply.unit_means.shape),
            "unit_noise": reply.unit_noise + noise,
        }
        arrays = {
            key: own.astype(np.float32)
            for key, own in (arrays | {"unit_covariance": matrices[covariance]}).items()
        }
        return reply.model_copy(update=arrays) if name == "liar" else reply

    assert roc_auc_score(Y, run(lie, SOUND | {"liar": xor(3)}).probabilities[:, 1]) > 0.85


def unit_means(values, labels, like):
    data = site_from_arrays(values, labels, name="north")[0]
    study = propose_study(site_from_arrays(like, labels, name="target")[0], [data])
    exact = ExactSource(data, study, secret=1)
    measures = np.arange(len(study.measure_columns))
    bridge = first_bridge(study, measures, [exact.answer(0, SummaryRequest())], np.random.default_rng(0))
    return exact.statistics.units(bridge, np.random.default_rng(0))


def test_an_exact_site_reports_one_unit_for_three_rows_at_most():
    values, labels = xor(1, 150)
    reply = unit_means(values, labels, values)
    assert 30 < reply.unit_means.any(axis=0).sum() == reply.unit_covariance.any(axis=0).sum() < 50


def test_a_rare_trait_does_not_show_on_the_bridge():
    values, labels = xor(1)
    tables = [values.assign(smoker=np.where(labels, np.arange(600) % 2, few(labels, n) >= 0)) for n in (1, 4)]
    first, second = (unit_means(table, labels, tables[0]) for table in tables)
    assert first.unit_means.any()
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_a_unit_is_a_product_of_sigmoids():
    weight, bias = np.array([[2, -4, 0]], np.float32), np.array([[-1, 1, 0]], np.float32)
    expected = 1 / (1 + np.exp(-1)) * 1 / (1 + np.exp(1)) * 0.5
    assert Bridge(np.array([[1, 0, 0]]), weight, bias)(np.array([[0.5, 1]], np.float32)) == pytest.approx(
        expected
    )
