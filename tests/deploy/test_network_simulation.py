import numpy as np
from deploy.support import fedcwan, table
from scipy.sparse import csr_array

from fedcwan.common.matching import propose_study
from fedcwan.common.reading import site_from_arrays
from fedcwan.server.audit import Audit
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.network import run_network
from fedcwan.simulations.problem import Problem


def test_the_network_changes_no_prediction_and_no_weight(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The clients must not take this for the proxy to loopback.
    monkeypatch.setenv("HTTPS_PROXY", "socks9://127.0.0.1")
    for name, rows in {"target": table(0, labelled=9), "north": table(1), "tiny": table(2, rows=12)}.items():
        rows.to_csv(f"{name}.csv", index=False)
    command = "simulate", "--target", "target.csv", "--source", "north/1=north.csv", "--source", "tiny.csv"
    fedcwan(*command, "--seed", 3, "--out", "plain")
    fedcwan(*command, "--seed", 3, "--out", "network", "--network")
    for file in ("predictions.csv", "model.safetensors"):
        assert (tmp_path / "plain" / file).read_bytes() == (tmp_path / "network" / file).read_bytes()
    plain, network = (Audit.load(tmp_path / run / "audit.json") for run in ("plain", "network"))
    assert plain.sources == network.sources
    assert [source.status == "absent" for source in network.sources] == [False, True]


def test_sparse_matrices_reach_their_client_unchanged():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3

    def counts():
        return csr_array(rng.poisson(0.2 + (np.arange(90) % 3 == labels[:, None])).astype(np.float32))

    target, _ = site_from_arrays(counts(), np.where(np.arange(60) < 9, labels, -1), name="target")
    sources = (site_from_arrays(counts(), labels, name="north")[0],)
    problem = Problem(target, sources, propose_study(target, sources, same_columns=True))
    plain, network = run_federated(problem, seed=1), run_network(problem, seed=1)
    np.testing.assert_array_equal(plain.probabilities, network.probabilities)
    assert plain.audit.sources == network.audit.sources
