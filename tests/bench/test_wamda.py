from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from bench.clouds import problem_and_truth

from fedcwan.common.errors import InputError
from fedcwan.common.matching import propose_study
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.simulations.baselines.source_only import SourceAverage
from fedcwan.simulations.bench.scoring import accuracy
from fedcwan.simulations.pooled import wamda_networks
from fedcwan.simulations.pooled.pooling import pool
from fedcwan.simulations.pooled.same_columns import pool_alike
from fedcwan.simulations.pooled.wamda import run_wamda
from fedcwan.simulations.pooled.wamda_training import Wamda, alignment_loss
from fedcwan.simulations.problem import Problem

QUICK = Wamda(
    learning_rate=1e-3, source_steps=40, discriminator_steps=60, alignment_steps=30, target_steps=40
)


@pytest.fixture(autouse=True)
def narrow_networks(monkeypatch):
    monkeypatch.setattr(wamda_networks, "HIDDEN", 32)


def unlabelled(widths=(10, 10)):
    return problem_and_truth(widths, labelled=0, same_columns=True)


@pytest.mark.parametrize("variant", ["standard", "domainnet"])
def test_it_labels_the_target_and_prefers_the_nearer_source(variant):
    problem, truth = unlabelled()
    near, far = problem.sources
    problem = replace(problem, sources=(near, replace(far, values=far.values + 3)))
    outcome = run_wamda(problem, settings=replace(QUICK, variant=variant))
    assert accuracy(outcome.probabilities.argmax(axis=1), truth) > 90
    nearer, farther = (source.scores for source in outcome.audit.sources)
    assert nearer["relevance"] > farther["relevance"]
    assert nearer["mean row weight"] > farther["mean row weight"]
    ratio = np.exp(-2 * (nearer["H-divergence"] - farther["H-divergence"]))
    assert nearer["relevance"] / farther["relevance"] == pytest.approx(ratio, rel=1e-4)


def test_a_seed_repeats_and_leaves_the_global_generator_alone():
    problem, _ = unlabelled((10,))
    before = torch.get_rng_state()
    first, second = (run_wamda(problem, seed=5, settings=QUICK) for _ in range(2))
    assert torch.equal(before, torch.get_rng_state())
    np.testing.assert_array_equal(first.probabilities, second.probabilities)
    assert first.audit.sources[0].conditional_weight == 1


def test_folding_batch_norm_changes_no_output():
    networks, rows = wamda_networks.TargetNetworks(6, 3), 5 * torch.randn(40, 6) + 2
    networks.encoder(rows)
    *hidden, (weight, bias) = networks.folded()
    values = rows.numpy()
    for hidden_weight, hidden_bias in hidden:
        values = torch.nn.functional.elu(torch.tensor(values @ hidden_weight + hidden_bias)).numpy()
    wanted = networks.classifier(networks.encoder(rows)).detach()
    np.testing.assert_allclose(values @ weight + bias, wanted, atol=1e-4)


def test_alignment_counts_each_pair_of_sources_twice():
    a, b, target = torch.randn(3, 20, 4, dtype=torch.float64)

    def coral(one, other):
        return (one.T.cov() - other.T.cov()).square().sum() / (4 * 4**2)

    wanted = 0.75 * coral(a, target) + 0.25 * coral(b, target) + 2 * 0.25 * coral(a, b)
    torch.testing.assert_close(alignment_loss([a, b], target, torch.tensor([0.75, 0.25])), wanted)


def test_tables_are_paired_by_name_on_the_columns_that_all_have(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(50, 9, 40), "ward": rng.choice(["east", "west", "north"], 40)})
    table["label"] = ["ill", "well"] * 20
    table.assign(pulse=rng.normal(70, 5, 40)).to_csv(tmp_path / "target.csv", index=False)
    table.iloc[::-1, ::-1].to_csv(tmp_path / "source.csv", index=False)
    target, source = (
        read_site(tmp_path / f"{n}.csv", ReadOptions(), name=n, role=n) for n in ("target", "source")
    )
    data, preparation = pool_alike(Problem(target, (source,), propose_study(target, [source])))
    np.testing.assert_allclose(data.sources[0].rows[::-1], data.target.rows, atol=1e-6)
    np.testing.assert_allclose(preparation(target.values), data.target.rows, atol=1e-6)


@pytest.mark.parametrize(("widths", "message"), [((10, 10), "--same-columns"), ((), "Add one with --source")])
def test_it_says_what_is_missing(widths, message):
    with pytest.raises(InputError, match=message):
        run_wamda(problem_and_truth(widths)[0])


def test_source_average():
    problem, truth = unlabelled()
    assert accuracy(SourceAverage().fit_predict(pool(problem), seed=0, device="cpu"), truth) > 90
