"""The result that a study returns, and the model that a source fits from it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from method.sites import few, site
from method.test_bridge import xor
from scipy import sparse
from sklearn.metrics import roc_auc_score

from fedcwan.common.matching import propose_study
from fedcwan.common.messages import PooledResult, Summary, SummaryRequest, Verdict
from fedcwan.common.reading import site_from_arrays
from fedcwan.common.wire import from_bytes, to_bytes
from fedcwan.server.site_run import external_scores, site_outcome
from fedcwan.simulations.federated import run_federated, source_of
from fedcwan.simulations.problem import Problem

ALONE = Verdict(weight=1, reason=0)


def read(name, values, labels, per_class=10**6):
    data = site_from_arrays(values, labels, name=name)[0]
    return replace(data, labels=few(data.labels, per_class))


def returned(sources, target_labels=0, epsilon=None, tampering=None, target=None):
    target = read("target", *(target or site(0)), target_labels)
    study = propose_study(target, sources).model_copy(update={"returns_result": True})
    return study, run_federated(
        Problem(target, tuple(sources), study, epsilon=epsilon), tampering=tampering
    ).verdicts


NORTH, SOUTH, WEST = (read(name, *site(seed, 600)) for seed, name in enumerate(("north", "south", "west"), 1))


@pytest.mark.parametrize("epsilon", [None, 4])
def test_a_site_with_few_labels_gains_and_keeps_those_labels(epsilon):
    values, labels = site(4, classes=3, strength=0.5)
    small = read("small", values, labels, 5)
    study, verdicts = returned([NORTH, SOUTH, small], epsilon=epsilon)
    result = from_bytes(to_bytes(verdicts["small"], study), study, [PooledResult])
    ours, alone = (site_outcome(small, study, verdict).probabilities for verdict in (result, ALONE))
    assert (
        roc_auc_score(labels, ours, multi_class="ovr")
        > roc_auc_score(labels, alone, multi_class="ovr") + 0.01
    )
    assert (ours.argmax(axis=1) == labels)[small.labels >= 0].all()


def test_a_site_s_own_rows_are_not_in_its_result():
    study, verdicts = returned([NORTH, SOUTH, WEST])
    swapped = replace(WEST, labels=(WEST.labels + 1) % 3)
    other = returned([NORTH, SOUTH, swapped])[1]["west"]
    assert other.row_counts.sum() == 1200
    np.testing.assert_allclose(other.code_means, verdicts["west"].code_means, atol=0.01)
    assert external_scores(WEST, study, other).auroc > 85 > 60 > external_scores(swapped, study, other).auroc


def test_a_faulty_site_stays_out_of_the_others_result():
    swapped = replace(WEST, labels=(WEST.labels + 1) % 3)
    east = read("east", *site(5, 600))
    assert returned([NORTH, SOUTH, east, swapped])[1]["east"].row_counts.sum() == 1200


def test_no_figure_is_one_other_source_s_own():
    study, verdicts = returned([NORTH, SOUTH])
    result, own = verdicts["north"], source_of(SOUTH, study, None, 0).answer(0, SummaryRequest())
    errors = np.diff(result.code_means - own.code_means, axis=0)
    assert 0.05 < errors.std() < 0.2
    assert (result.row_counts != own.row_counts).any()
    assert external_scores(NORTH, study, result).auroc > 85
    assert type(returned([NORTH])[1]["north"]) is Verdict


def test_the_target_s_labelled_rows_go_in():
    assert returned([NORTH], target_labels=20)[1]["north"].row_counts.tolist() == [20, 20, 20]
    assert returned([NORTH], target_labels=80, epsilon=4)[1]["north"].count_noise > 5


def test_exact_statistics_go_in_only_if_their_site_agrees():
    def refuse(name, reply):
        is_refused = name == "west" and isinstance(reply, Summary)
        return reply.model_copy(update={"may_be_pooled": False}) if is_refused else reply

    verdicts = returned([NORTH, SOUTH, WEST], tampering=refuse)[1]
    rows = [verdicts[name].row_counts.sum() for name in ("north", "south", "west")]
    assert rows == pytest.approx([600, 600, 1200], abs=80)


def test_the_result_carries_the_bridge():
    values, labels = xor(4)
    small = read("small", values, labels, 10)
    study, verdicts = returned([read("north", *xor(1)), read("south", *xor(2)), small], target=xor(0))
    assert external_scores(small, study, verdicts["small"]).auroc > 85
    assert roc_auc_score(labels, site_outcome(small, study, verdicts["small"]).probabilities[:, 1]) > 0.85


def test_shared_features_come_back_too():
    def texts(seed):
        rates, labels = np.random.default_rng(9).gamma(0.3, 0.025, (4, 3000)) + 0.02, np.arange(400) % 4
        return sparse.csr_array(np.random.default_rng(seed).poisson(rates[labels]).astype(np.float32)), labels

    target, small = read("target", *texts(0), 20), read("small", *texts(3), 6)
    sources = read("north", *texts(1)), read("south", *texts(2)), small
    study = propose_study(target, sources, same_columns=True).model_copy(update={"returns_result": True})
    result = run_federated(Problem(target, sources, study)).verdicts["small"]
    ours, alone = (site_outcome(small, study, own).probabilities.argmax(axis=1) for own in (result, ALONE))
    assert (ours == texts(3)[1]).mean() > (alone == texts(3)[1]).mean() + 0.1


def test_a_class_that_the_study_lacks_is_still_the_site_s_own():
    study, verdicts = returned([NORTH, SOUTH, WEST])
    values, labels = site(3, 400, classes=4)
    outcome = site_outcome(read("west", values, labels, 30), study, verdicts["west"])
    assert outcome.model.classes == ("0", "1", "2", "3")
    assert (outcome.probabilities.argmax(axis=1) == 3)[labels == 3].mean() > 0.5


def test_a_well_labelled_site_predicts_only_the_classes_that_it_has():
    study, verdicts = returned([NORTH, SOUTH, WEST])
    outcome = site_outcome(WEST.take(np.flatnonzero(WEST.labels != 1)), study, verdicts["west"])
    assert (outcome.model.classes, outcome.audit.sources[0].status) == (("0", "2"), "used")


def test_simulate_writes_a_run_for_each_site(tmp_path, fedcwan):
    for seed, name in enumerate(("target", "north", "south", "west")):
        values, labels = site(seed)
        names = np.where(
            few(labels, 10 if name in ("target", "west") else 999) < 0, "", np.array(list("abc"))[labels]
        )
        values.assign(label=names).to_csv(tmp_path / f"{name}.csv", index=False)
    sources = [word for name in ("north", "south", "west") for word in ("--source", tmp_path / f"{name}.csv")]
    call = "simulate", "--target", tmp_path / "target.csv", *sources, "--site-runs", "--out", tmp_path / "run"
    status, output = fedcwan(*call)
    assert (status, output.count("predicts its rows with AUROC")) == (0, 3)
    west = tmp_path / "run" / "sites" / "west"
    assert (pd.read_csv(west / "predictions.csv")["prediction"] == np.array(list("abc"))[labels]).mean() > 0.7
    audit = json.loads((west / "audit.json").read_text())
    assert (audit["target"]["columns"], [entry["name"] for entry in audit["sources"]]) == (
        12,
        ["the other sites"],
    )
    assert "north" not in (west / "report.html").read_text()
    assert "north" not in (west / "audit.json").read_text()
    assert fedcwan("predict", west, tmp_path / "west.csv", "--out", tmp_path / "again.csv")[0] == 0
    assert fedcwan("simulate", "--target", tmp_path / "target.csv", "--out", west.with_name("mine"))[0] == 0
    assert fedcwan(*(word for word in call if word != "--site-runs"), "--overwrite")[0] == 0
    assert not west.exists()
    assert (west.with_name("mine") / "model.safetensors").exists()
    status, output = fedcwan(*call, "--overwrite", "--source", f"../up={tmp_path / 'west.csv'}")
    assert (status, "cannot name a site" in output) == (2, True)
