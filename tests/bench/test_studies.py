import json

import numpy as np
import pandas as pd
import pytest
from method.sites import site


@pytest.fixture
def data(tmp_path):
    entries = {}
    for number, name in enumerate(["first", "second"]):
        (folder := tmp_path / "data" / "studies" / name).mkdir(parents=True)
        for seed, place in enumerate(["north", "south"], start=10 * number):
            values, labels = site(seed, 150, classes=2, own=0)
            values.assign(label=np.array(["ill", "well"])[labels]).to_csv(
                folder / f"{place}.csv", index=False
            )
        entries[name] = {"classes": ["ill", "well"], "sites": ["north", "south"], "columns": "natural"}
    (tmp_path / "data/studies/studies.json").write_text(json.dumps(entries))
    return "--data", tmp_path / "data", "--out", tmp_path / "out", "--trials", 1, "--jobs", 1


def test_studies_compares_every_method_and_scores_a_refusal_as_a_guess(fedcwan, data, tmp_path):
    assert fedcwan("bench", "studies", *data, "--task", "first")[0] == 0
    auroc, log_loss = (pd.read_csv(tmp_path / f"out/studies{end}.csv", index_col=0) for end in ("", "-2"))
    assert len(auroc) == 9
    assert auroc.loc["federated-alone", "0 labels"] == 50
    assert log_loss.loc["logistic regression alone", "0 labels"] == pytest.approx(np.log(2), abs=1e-3)
    assert (
        auroc.loc[
            ["federated", "federated-private", "federated logistic regression", "pooled rows"], "0 labels"
        ]
        > 85
    ).all()


def test_vetting_spoils_a_partner_and_sees_it_caught(fedcwan, data, tmp_path):
    assert fedcwan("bench", "vetting", *data, "--task", "first")[0] == 0
    rows = pd.read_csv(tmp_path / "out/vetting.csv", index_col=[0, 1])
    assert rows.loc[("all swapped", 50), "Fault named, %"] == 100
    assert rows.loc[("all swapped", 0), "Change in AUROC"] < -30


def test_privacy_measures_each_bound_and_an_attack(fedcwan, data, tmp_path, monkeypatch):
    monkeypatch.setattr("fedcwan.simulations.bench.experiments.privacy.SITES", {"small": (25, 25)})
    monkeypatch.setattr(
        "fedcwan.simulations.bench.experiments.privacy.COLUMNS", {"60 shared columns": (60, "table")}
    )
    assert fedcwan("bench", "privacy", *data, "--task", "first")[0] == 0
    auroc, attack = (pd.read_csv(tmp_path / f"out/privacy{end}.csv", index_col=0) for end in ("", "-3"))
    assert auroc.loc["ε = 1", "0 labels"] < auroc.loc["exact", "0 labels"]
    assert (
        attack.loc["60 shared columns, ε = 4", "small"]
        < 0.65
        < attack.loc["60 shared columns, exact", "small"]
    )


def test_a_folder_without_studies_is_named(fedcwan, tmp_path):
    status, printed = fedcwan("bench", "settings", "--data", tmp_path, "--out", tmp_path / "out")
    assert (status, "studies.json is missing" in printed) == (2, True)
