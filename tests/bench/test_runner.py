import importlib
import os
import sys
from dataclasses import replace

import numpy as np
import pytest
from bench.clouds import problem_and_truth
from scipy import sparse

from fedcwan.common.errors import StudyError
from fedcwan.simulations.bench import fingerprint
from fedcwan.simulations.bench.fingerprint import Fingerprints
from fedcwan.simulations.bench.methods import find_method
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.pooled.pooling import pool

TRIAL = """
import os, secrets

def trial(number):
    from trial_helper import FACTOR
    return {"value": FACTOR / number, "stamp": secrets.token_hex(), "process": os.getpid()}
"""


@pytest.fixture
def trial(tmp_path, monkeypatch):
    for name, code in {"trial_module": TRIAL, "trial_helper": "FACTOR = 6", "trial_other": ""}.items():
        (tmp_path / f"{name}.py").write_text(code)
        sys.modules.pop(name, None)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module("trial_module").trial


def stamps(tmp_path, trial, *numbers):
    return [result["stamp"] for result in Bench(tmp_path, tmp_path).map(trial, [(n,) for n in numbers])]


def test_a_rerun_reuses_finished_trials(tmp_path, trial):
    first, second = stamps(tmp_path, trial, 1, 2), stamps(tmp_path, trial, 3, 2, 1)
    assert second[1:] == first[::-1]
    assert second[0] not in first


def test_only_code_that_a_trial_can_reach_makes_it_run_again(tmp_path, trial):
    first = stamps(tmp_path, trial, 1)
    (tmp_path / "trial_other.py").write_text("FACTOR = 7")
    (tmp_path / "trial_helper.py").write_text("# A comment.\nFACTOR = 6\n")
    assert stamps(tmp_path, trial, 1) == first
    (tmp_path / "trial_helper.py").write_text("FACTOR = 7")
    assert stamps(tmp_path, trial, 1) != first


def test_a_failed_trial_stops_no_other(tmp_path, trial):
    with pytest.raises(StudyError, match=r"1 of 3 trials failed.*ZeroDivisionError"):
        stamps(tmp_path, trial, 1, 0, 2)
    assert len(list((tmp_path / "trials").iterdir())) == 2
    assert "trial_module.py" in (tmp_path / "errors.log").read_text()


def test_workers_give_results_in_the_order_asked(tmp_path, trial):
    results = Bench(tmp_path, tmp_path, jobs=2).map(trial, [(1,), (2,), (3,)])
    assert [result["value"] for result in results] == [6, 3, 2]
    assert os.getpid() not in {result["process"] for result in results}


def test_every_input_changes_the_key():
    problem, _ = problem_and_truth()
    data, stn = pool(problem), find_method("sc-stn").method
    nudged = data.target.rows.copy()
    nudged[30, 5] += 1e-3
    trials = [
        (stn, data),
        (replace(stn, steps=299), data),
        (find_method("sc-ssan").method, data),
        (stn, pool(problem_and_truth(labelled=7)[0])),
        (stn, replace(data, target=data.target._replace(rows=nudged))),
        (stn, replace(data, sources=data.sources[:1])),
        (stn, sparse.csr_array(np.eye(3))),
        (stn, sparse.csr_array(np.eye(3)[::-1])),
    ]
    keys = [Fingerprints().key(*arguments) for arguments in trials]
    assert len(set(keys)) == len(trials)
    assert Fingerprints().key(find_method("sc-stn").method, pool(problem_and_truth()[0])) == keys[0]


def test_a_baseline_depends_on_its_building_blocks_and_not_on_the_product():
    def reached(name):
        sources = {}
        fingerprint._gather(type(find_method(name).method).__module__, {"fedcwan"}, sources)
        return set(sources)

    assert {"fedcwan.common.networks", "fedcwan.simulations.pooled.loop"} <= reached("sc-stn")
    assert not any(module.startswith(("fedcwan.server", "fedcwan.client")) for module in reached("sc-stn"))
    assert {"fedcwan.client.source", "fedcwan.common.preparation"} <= reached("federated")
