"""Private sources in a simulation: what the server makes of them, and what the user is shown."""

import json

import numpy as np
import pytest
from method.sites import accuracy, few, fit, site, source

from fedcwan.common.errors import InputError
from fedcwan.common.messages import FAULTS


def test_private_partners_teach_and_the_seed_fixes_their_noise():
    X, y = site(0)
    partners = {"north": site(1, 900), "south": site(2, 900)}
    exact, first, again = (fit(X, None, partners, epsilon=epsilon) for epsilon in (None, 4, 4))
    assert accuracy(first, y) > accuracy(exact, y) - 0.03
    np.testing.assert_array_equal(first.label_distributions_, again.label_distributions_)
    assert not np.allclose(first.label_distributions_, exact.label_distributions_, atol=1e-3)
    assert (source(first, "north")["epsilon"], source(exact, "north")["epsilon"]) == (4, None)


@pytest.mark.parametrize("epsilon", [0.1, 1, 4])
@pytest.mark.parametrize("rows", [12, 60, 300])
def test_no_site_is_blamed_for_its_noise(epsilon, rows):
    X, y = site(0)
    model = fit(X, few(y, 3), {str(seed): site(seed, rows) for seed in range(1, 7)}, epsilon=epsilon)
    flags = {flag for entry in model.audit_["sources"] for flag in entry["flags"]}
    assert not flags & {code.name.lower() for code in FAULTS}


def test_sites_that_are_mostly_noise_do_little_harm():
    changes = []
    for seed in range(0, 60, 10):
        (X, y), partners = site(seed), {str(seed + at): site(seed + at, 60) for at in range(1, 7)}
        changes.append(accuracy(fit(X, few(y, 3), partners, epsilon=1), y) - accuracy(fit(X, few(y, 3)), y))
    assert np.mean(changes) > -0.03


def test_a_class_that_a_partner_does_not_record_keeps_its_share():
    (X, y), (north, labels) = site(0), site(1, 600)
    model = fit(X, few(y, 5), {"north": (north[labels < 2], labels[labels < 2])}, epsilon=4)
    assert model.label_distributions_[:, 2].mean() > 0.2


def test_noise_hides_no_fault_of_a_large_site():
    X, _ = site(0)
    (swapped, labels), (shuffled, others) = site(3, 2000), site(4, 2000)
    partners = {
        "north": site(1, 2000),
        "south": site(2, 2000),
        "swapped": (swapped, np.array([1, 0, 2])[labels]),
    }
    model = fit(X, None, partners | {"shuffled": (shuffled, np.roll(others, 1))}, epsilon=4)
    assert source(model, "swapped")["flags"] == ["classes_swapped"]
    assert source(model, "shuffled")["status"] == "excluded"


@pytest.mark.parametrize("epsilon", [0, -1, "much", float("nan"), float("inf"), True])
def test_a_wrong_epsilon_is_refused(epsilon):
    with pytest.raises(InputError, match=r"from 0\.1 to 100"):
        fit(*site(0), {"north": site(1)}, epsilon=epsilon)


def test_simulate_shows_each_bound_and_what_the_noise_cost(fedcwan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (X, y), (north, labels) = site(0), site(1, 600)
    X.assign(label=y).to_csv("truth.csv", index=False)
    X.assign(label=np.where(few(y, 3) < 0, None, y)).to_csv("target.csv", index=False)
    north.assign(label=labels, patient_id=np.arange(600) // 2).to_csv("north.csv", index=False)
    command = "simulate", "--target", "target.csv", "--source", "north.csv", "--truth", "truth.csv"
    status, output = fedcwan(*command, "--epsilon", 2, "--out", "private")
    assert (status, "Effect of the noise" in output) == (0, True)
    assert (
        fedcwan(*command, "--out", "exact")[0]
        == fedcwan(*command, "--epsilon", 2, "--network", "--out", "net")[0]
        == 0
    )
    private, exact = (json.loads((tmp_path / run / "audit.json").read_text()) for run in ("private", "exact"))
    assert private["truth"]["without_noise"] == exact["truth"]["with_partners"]
    assert private["sources"][0]["rows"] == pytest.approx(300, abs=80)
    assert "ε = 2" in fedcwan("audit", "private")[1]
    assert "ε = 2" in (tmp_path / "private" / "report.html").read_text("utf-8")
    assert (tmp_path / "net/predictions.csv").read_bytes() == (
        tmp_path / "private/predictions.csv"
    ).read_bytes()
    status, output = fedcwan(*command, "--epsilon", 2, "--method", "cwan", "--out", "pooled")
    assert (status, "takes no epsilon" in output) == (2, True)
