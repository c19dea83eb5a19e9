from dataclasses import replace

import numpy as np
import pytest
import torch
from bench.clouds import problem_and_truth

from fedcwan.common.errors import InputError
from fedcwan.common.losses import weight_penalty
from fedcwan.common.networks import Dense
from fedcwan.simulations.bench.methods import find_method
from fedcwan.simulations.bench.scoring import accuracy
from fedcwan.simulations.pooled.cwan import run_cwan
from fedcwan.simulations.pooled.cwan_training import Cwan, Network
from fedcwan.simulations.pooled.loop import repeat
from fedcwan.simulations.pooled.pooling import pool
from fedcwan.simulations.pooled.tensors import WideDense
from fedcwan.simulations.pooled.transcription import PaperNetwork

SMALL = Cwan(hidden_width=32, embedding_width=16, discriminator_width=8, steps=80, learning_rate=0.01)


def pairs(ours, paper):
    layers = [*ours.layers, *ours.discriminator]
    return list(zip(layers, [*paper.g_and_f, paper.d[0], paper.d[2]], strict=True))


@torch.no_grad()
def transcription_of(ours, data):
    paper = PaperNetwork(data, "cpu")
    for layer, linear in pairs(ours, paper):
        linear.weight.copy_(layer.weight.T)
        linear.bias.copy_(layer.bias)
    return paper


def assert_same(our_loss, paper_loss, layers):
    torch.testing.assert_close(our_loss, paper_loss, rtol=1e-6, atol=1e-6)
    found = torch.autograd.grad(our_loss, [part for layer, _ in layers for part in layer])
    wanted = torch.autograd.grad(paper_loss, [part for _, linear in layers for part in linear.parameters()])
    for ours, papers in zip(found, wanted, strict=True):
        torch.testing.assert_close(ours, papers.t(), rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize(("seed", "widths"), [(0, (12, 16)), (1, (7, 9, 20))])
def test_losses_and_gradients_match_the_transcription(seed, widths):
    data = pool(problem_and_truth(widths)[0])
    ours = Network(Cwan(), data, seed, "cpu")
    with torch.no_grad():
        # At the start all embeddings are alike and the outputs near 0, which would hide most mistakes.
        for layer in (*ours.layers, *ours.discriminator):
            layer.weight.mul_(100 if layer is ours.classifier else 20)
    paper = transcription_of(ours, data)
    layers = pairs(ours, paper)
    objective = ours.objective(ours.forward()) + weight_penalty(ours.layers, 0.004)
    assert_same(objective, paper.objective(), layers[:-2])
    assert_same(ours.discriminator_loss(ours.forward()), paper.discriminator_loss(), layers[-2:])


@pytest.fixture
def double_precision():
    """Adam and the L1 tie magnify rounding errors, which in single precision would hide a wrong step."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_training_follows_the_transcription_step_by_step(double_precision):
    data = pool(problem_and_truth()[0], lambda site: site.values.astype(float) / 4)
    paper = transcription_of(Network(Cwan(), data, 0, "cpu"), data)
    paper.fit(10)
    wanted = paper.embeddings()[-1].detach()
    np.testing.assert_allclose(Cwan(steps=10).embed(data, seed=0, device="cpu")[-1], wanted, atol=1e-9)
    idle_discriminator = Cwan(steps=10, discriminator_rate=0).embed(data, seed=0, device="cpu")[-1]
    assert not np.allclose(idle_discriminator, wanted, atol=1e-5)


@pytest.mark.parametrize("widths", [(), (12,), (12, 16, 9)])
def test_any_number_of_sources(widths):
    problem, truth = problem_and_truth(widths)
    outcome = run_cwan(problem, settings=SMALL)
    assert accuracy(outcome.probabilities.argmax(axis=1), truth) > 90
    assert len(outcome.audit.sources) == len(widths)
    assert all(0.5 <= source.conditional_weight < 1 for source in outcome.audit.sources)


def test_a_source_may_lack_a_class():
    problem, truth = problem_and_truth()
    first, second = problem.sources
    problem = replace(problem, sources=(first.take(np.flatnonzero(first.labels != 1)), second))
    assert accuracy(run_cwan(problem, settings=SMALL).probabilities.argmax(axis=1), truth) > 90


def test_the_model_gives_what_training_gave_though_a_column_is_empty():
    problem, _ = problem_and_truth()
    problem.target.values[:, 4] = 0
    trained = SMALL.train(pool(problem), seed=3)
    outcome = run_cwan(problem, seed=3, settings=SMALL)
    np.testing.assert_allclose(
        outcome.model.predict_proba(problem.target.values), trained.probabilities, atol=1e-5
    )


def test_each_ablation_trains_differently():
    data = pool(problem_and_truth()[0])
    names = ["cwan-no-tie", "cwan-shared-layer", "cwan-l2-tie", "cwan-unweighted", "cwan-no-tie-unweighted"]
    runs = {
        name: replace(find_method(name).method, steps=5).train(data, seed=0)
        for name in ["cwan", "nnst", *names]
    }
    assert len({run.probabilities.tobytes() for run in runs.values()}) == len(runs)
    assert (runs["cwan-unweighted"].history.weights == 1).all()


def test_the_history_ends_at_the_result():
    trained = SMALL.train(pool(problem_and_truth()[0]), seed=0, keep_predictions=True)
    history = trained.history
    assert history.weights.shape == (SMALL.steps + 1, 2)
    np.testing.assert_allclose(history.weights, 1 / (1 + np.exp(-history.divergences[:, ::-1])), atol=1e-6)
    assert (history.predictions[-1] == trained.probabilities.argmax(axis=1)).all()


def test_no_labels_is_refused():
    problem, _ = problem_and_truth((10, 10), labelled=0, same_columns=True)
    with pytest.raises(InputError, match="needs labelled rows"):
        run_cwan(problem)


def test_denormals_are_flushed_in_training_alone():
    def smallest():
        return (torch.full((1,), 1e-30) * 1e-10).item()

    seen = []
    repeat(lambda number: seen.append((number.item(), smallest())), 2, "cpu")
    assert seen == [(0, 0), (1, 0)]
    assert smallest() > 0


def test_the_quick_product_has_the_plain_one_s_values_and_gradients():
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(37, 19, generator=generator, requires_grad=True)
    layer = Dense.drawn(19, 7, generator)
    results = []
    for kind in (Dense, WideDense):
        output = kind(*layer)(rows)
        results.append([output, *torch.autograd.grad(output.sin().sum(), [rows, *layer])])
    torch.testing.assert_close(*results)
