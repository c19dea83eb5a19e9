import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

from fedcwan.common.reading import ReadOptions, read_like
from fedcwan.server.model import Model


@pytest.fixture
def demo(fedcwan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed = fedcwan("demo", "--out", "demo")
    assert status == 0
    return tmp_path / "demo", printed


def test_the_demo_finds_the_careless_partner_and_gains_from_the_others(demo):
    folder, _ = demo
    audit = json.loads((folder / "audit.json").read_text())
    statuses = {source["name"]: source["status"] for source in audit["sources"]}
    assert statuses == {"careless": "excluded", "pixels": "used", "waves": "used"}
    assert audit["truth"]["with_partners"]["accuracy"] > audit["truth"]["alone"]["accuracy"] > 70
    predictions, target = pd.read_csv(folder / "predictions.csv"), pd.read_csv(folder / "target.csv")
    assert predictions["id"].tolist() == target["id"].tolist()
    np.testing.assert_allclose(predictions.filter(like="p_").sum(axis=1), 1, atol=1e-6)
    assert set(pd.read_csv(folder / "label_next.csv")["id"]) <= set(target["id"][target["label"].isna()])


def test_the_command_that_the_demo_prints_repeats_it_with_or_without_the_truth(demo, fedcwan):
    folder, printed = demo
    command = shlex.split(next(line for line in printed.splitlines() if "fedcwan simulate" in line))[1:]
    at = command.index("--truth")
    assert fedcwan(*command[:at], *command[at + 2 :])[0] == 0
    assert (folder.parent / "run/predictions.csv").read_bytes() == (folder / "predictions.csv").read_bytes()


def test_an_earlier_run_is_kept_unless_asked(demo, fedcwan):
    folder, _ = demo
    before = (folder / "predictions.csv").read_bytes()
    command = "simulate", "--target", folder / "target.csv", "--out", folder
    status, printed = fedcwan(*command)
    assert (status, "--overwrite" in printed) == (2, True)
    assert (folder / "predictions.csv").read_bytes() == before
    assert fedcwan(*command, "--overwrite")[0] == 0
    assert (folder / "predictions.csv").read_bytes() != before
    assert (folder / "pixels.csv").exists()


def test_a_new_process_predicts_the_same_without_torch(demo):
    folder, _ = demo
    command = [sys.executable, "-X", "importtime", "-m", "fedcwan", "predict", folder, folder / "truth.csv"]
    imports = subprocess.run(
        [*command, "--out", "new.csv"], capture_output=True, text=True, check=True
    ).stderr
    assert not {"torch", "sklearn", "flwr"} & {line.split("|")[-1].strip() for line in imports.splitlines()}
    model = Model.load(folder / "model.safetensors")
    rows = next(read_like(folder / "truth.csv", model.layout, ReadOptions()))
    np.testing.assert_allclose(
        pd.read_csv("new.csv").filter(like="p_"), model.predict_proba(rows.values), atol=1e-8
    )


def test_the_model_holds_nothing_per_row(demo):
    folder, _ = demo
    with safe_open(folder / "model.safetensors", "numpy") as file:
        assert all(450 not in array.shape and 20 not in array.shape for array in file.get_tensors().values())
        assert "T0" not in str(file.metadata())


@pytest.mark.parametrize(
    ("old", "new", "words"), [(b'format\\":3', b'format\\":9', "Upgrade"), (b"{", b"?", "damaged")]
)
def test_a_damaged_or_newer_model_is_refused(demo, fedcwan, old, new, words):
    path = demo[0] / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    status, printed = fedcwan("predict", path, demo[0] / "target.csv", "--out", "new.csv")
    assert (status, words in printed) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--source", "a=demo/waves.csv", "--source", "a=demo/pixels.csv"], "name of its own"),
        (["--method", "cwan", "--network"], "--network"),
        (["--truth", "demo/target.csv"], "Fill in every label"),
    ],
)
def test_a_wrong_call_names_its_remedy(demo, fedcwan, arguments, words):
    status, printed = fedcwan("simulate", "--target", "demo/target.csv", "--out", "run", *arguments)
    assert (status, words in printed) == (2, True)
    assert not (demo[0].parent / "run").exists()
