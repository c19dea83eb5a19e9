"""RUN folders that f122d97 wrote."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from safetensors import safe_open

RUNS = Path(__file__).parent / "f122d97" / "runs"


@pytest.fixture(params=["table", "trees", "features", "cwan"])
def run(request, tmp_path):
    return shutil.copytree(RUNS / request.param, tmp_path / "run")


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, (*path, key))
    else:
        yield path, value


def test_a_model_gives_the_same_predictions(fedcwan, run):
    status, output = fedcwan("predict", run, run / "new.csv", "--out", run / "now.csv")
    assert status == 0, output
    stored = pd.read_csv(run / "predicted.csv")
    pd.testing.assert_frame_equal(pd.read_csv(run / "now.csv")[stored.columns], stored, rtol=0, atol=1e-6)


def test_an_audit_prints_each_partner_s_standing(fedcwan, run):
    sources = json.loads((run / "audit.json").read_bytes())["sources"]
    status, output = fedcwan("audit", run)
    assert status == 0, output
    assert output.strip()
    for source in sources:
        assert f"{source['name']}: {source['status']}, weight {source['weight']:.2f}" in output


def test_an_audit_gives_back_every_key_and_value(fedcwan, run):
    stored = dict(leaves(json.loads((run / "audit.json").read_bytes())))
    status, output = fedcwan("audit", run, "--json")
    assert status == 0, output
    given = dict(leaves(json.loads(output)))
    assert {path: given[path] for path in stored} == stored


def test_the_runs_hold_trees_features_and_an_excluded_partner():
    with safe_open(RUNS / "trees" / "model.safetensors", "numpy") as file:
        assert file.get_tensor("forest_roots").size
    with safe_open(RUNS / "features" / "model.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["fedcwan"])["kind"] == "features"
    sources = json.loads((RUNS / "table" / "audit.json").read_bytes())["sources"]
    assert {source["status"] for source in sources} == {"used", "excluded"}
