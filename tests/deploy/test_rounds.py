"""The bridge and the returned result, between real sites and a real server."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from deploy.support import ask, background, edit, intercept, join, serve, table, train_request
from deploy.support import fedcwan as call
from method.test_bridge import xor
from sklearn.metrics import roc_auc_score

from fedcwan.client.deployment.contribution import kept_summary
from fedcwan.common.messages import ErrorCode, Failure, SummaryRequest
from fedcwan.common.reading import site_from_arrays
from fedcwan.common.wire import blank_header
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS, free_port
from fedcwan.simulations.rehearsal.study import Rehearsal


def save(path, seed, rows, labelled):
    values, labels = xor(seed, rows)
    values.assign(label=np.where(np.arange(rows) < labelled, np.array(["no", "yes"])[labels], "")).to_csv(
        path, index=False
    )
    return labels


@pytest.fixture
def large(tmp_path):
    labels = save(tmp_path / "target.csv", 0, 600, 6)
    save(tmp_path / "north.csv", 1, 10_000, 10_000)
    with Rehearsal(tmp_path, tmp_path / "target.csv", {"north": tmp_path / "north.csv"}) as study:
        yield study, labels


def test_a_release_pays_for_two_bridges_and_no_more_across_restarts(large):
    study, _ = large
    first, second, third = (train_request(study.kit.study, seed) for seed in range(3))
    replies = [ask(study.site("north"), 1, request) for request in (first, second, third)]
    assert [reply.unit_noise.any() for reply in replies] == [True, True, False]
    assert not replies[2].unit_means.any()
    again = ask(study.site("north"), 2, third.model_copy(update=third.fields_for(first.bridge)))
    np.testing.assert_array_equal(again.unit_means, replies[0].unit_means)


def test_a_ledger_from_before_a_round_is_a_stop(large, tmp_path, fedcwan):
    study, _ = large
    site = study.site("north")
    site.record(blank_header(site.study), ask(site, 0, SummaryRequest()), 1)
    shutil.copy(site.folder / "ledger.sqlite", tmp_path / "backup")
    site.record(blank_header(site.study), ask(site, 1, train_request(site.study, 0)), 1)
    shutil.copy(tmp_path / "backup", site.folder / "ledger.sqlite")
    assert (
        "out of date"
        in fedcwan("check", tmp_path / "north.kit", "--data", study.sources["north"], "--offline")[1]
    )


def test_a_rerun_with_other_rows_and_another_seed_keeps_what_the_bridge_taught(large):
    study, labels = large
    for seed in (0, 1):
        client = join(study.site("north"))
        serve(study, "--seed", seed, "--overwrite")
        client.result(PATIENCE_SECONDS)
        predicted = pd.read_csv(study.run / "predictions.csv")["p_yes"]
        assert roc_auc_score(labels[: len(predicted)], predicted) > 0.85
        edit(study.target, lambda rows: rows[:-50])


def test_a_client_gets_a_model_of_its_own(tmp_path, monkeypatch, fedcwan):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, labelled in (("target", 200), ("north", 600), ("south", 24)):
        labels = np.arange(600) % 2
        values = pd.DataFrame(
            rng.standard_normal((600, 3)) + labels[:, None], columns=["age", "pulse", f"{name} score"]
        )
        names = np.where(np.arange(600) < labelled, np.array(["no", "yes"])[labels], "")
        values.assign(label=names).to_csv(f"{name}.csv", index=False)
    init = (
        "--host",
        f"127.0.0.1:{free_port()}",
        "--site",
        "north",
        "--site",
        "south",
        "--target",
        "target.csv",
    )
    assert fedcwan("init", "study", *init, "--share", "age,pulse")[0] == 0
    assert fedcwan("init", "plain", *init, "--share", "age,pulse", "--no-result")[0] == 0
    north, south = (("client", f"study/{name}.kit", "--data", f"{name}.csv") for name in ("north", "south"))
    assert "This study returns a result" in fedcwan("check", *south[1:], "--offline")[1]
    assert "returns no result" in fedcwan("check", "plain/south.kit", *south[2:], "--offline")[1]
    assert fedcwan("client", "plain/south.kit", *south[2:], "--out", "own")[0] == 2
    assert "no result of this study yet" in fedcwan(*south, "--out", "own", "--offline")[1]

    others = (
        background(call, "server", "study/server.kit", "--data", "target.csv", "--out", "run"),
        background(call, *north),
    )
    status, output = fedcwan(*south, "--out", "own")
    for party in others:
        party.result(PATIENCE_SECONDS)
    assert (status, "predicts its rows with AUROC" in output) == (0, True)
    assert roc_auc_score(labels[24:], pd.read_csv("own/predictions.csv")["p_yes"][24:]) > 0.78
    audit = json.loads((tmp_path / "own" / "audit.json").read_text())
    assert (audit["target"]["columns"], audit["sources"][0]["rows"]) == (3, pytest.approx(800, abs=60))
    assert fedcwan(*north, "--out", "later", "--offline")[0] == 0
    assert len(pd.read_csv("later/predictions.csv")) == 600


def test_the_target_spends_its_bound_again_only_when_told(study, tmp_path):
    def kept(labelled, rows=60, renew=False):
        data = site_from_arrays(
            (frame := table(0, labelled=labelled)[:rows]).drop(columns="label"), frame["label"], name="target"
        )[0]
        return kept_summary(data, study.kit.study, 4, tmp_path / "state", renew=renew)

    first, shorter, changed = kept(30), kept(30, rows=50), kept(40)
    assert [(own.is_current, own.epsilons) for own in (first, shorter, changed)] == [
        (True, [4]),
        (True, [4]),
        (False, [4]),
    ]
    np.testing.assert_array_equal(first.summary.code_means, changed.summary.code_means)
    assert [kept(40, renew=True).epsilons for _ in range(2)] == [[4, 4], [4, 4]]


def test_a_site_that_is_revoked_after_dropping_out_does_not_count(make_study):
    study = make_study("north", "south")

    def revoke(header, reply):
        if header.round == 2:
            call("site", "revoke", study.folder, "south")
        return reply

    failure = Failure(error=ErrorCode.INTERNAL)
    join(intercept(study.site("south"), lambda header, reply: failure if header.round else reply))
    join(intercept(study.site("north"), revoke))
    serve(study)
    assert [(own.status, own.weight) for own in study.audit.sources] == [("used", 1), ("absent", 0)]
