from dataclasses import replace

import numpy as np
import pytest
import torch
from bench.clouds import problem_and_truth
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from fedcwan.common.networks import Dense
from fedcwan.simulations.baselines import cdls, dama, dda, ssan, tnt
from fedcwan.simulations.baselines.maps import Pair
from fedcwan.simulations.bench.methods import NAMES, find_method
from fedcwan.simulations.bench.scoring import accuracy
from fedcwan.simulations.pooled.pooling import pool

BASELINES = [name for name in NAMES if not name.startswith(("cwan", "wamda", "source-average"))]
QUICK = {"steps": 100, "target_rounds": 20, "source_epochs": 10, "landmark_steps": 10, "hidden_width": 32}


def quick(name):
    method = find_method(name).method
    return replace(method, **{field: value for field, value in QUICK.items() if hasattr(method, field)})


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize("name", BASELINES)
def test_each_learns_easy_classes_though_a_source_lacks_one(name):
    problem, truth = problem_and_truth((12,) if name.startswith("sb-") else (12, 16), labelled=9)
    first, *others = problem.sources
    if name != "sb-tnt":
        problem = replace(problem, sources=(first.take(np.flatnonzero(first.labels != 1)), *others))
    assert accuracy(quick(name).fit_predict(pool(problem), seed=0, device="cpu"), truth) > 85


def test_cdls_matches_its_formula_and_its_map_is_the_minimum():
    x, z = random(9, 4), random(12, 3, seed=1)
    classes = one_hot(torch.arange(12) % 3).double()
    a, known = classes[:9] * random(9, 1, seed=2).sigmoid(), classes * (torch.arange(12) < 3)[:, None]
    b = (classes - known) * random(12, 1, seed=3).sigmoid()
    t = known + b
    best = cdls.best_map(x, z, a, known, b, t.sum(1) @ z / t.sum(), 0.5).requires_grad_()
    s = x @ best
    wanted = (a.sum(1) @ s / a.sum() - t.sum(1) @ z / t.sum()).square().sum()
    across, within = ((rows[:, None] - z).square().sum(2) for rows in (s, z))
    for a_c, l_c, b_c in zip(a.T, known.T, b.T, strict=True):
        wanted += (a_c @ s / a_c.sum() - (l_c + b_c) @ z / (l_c + b_c).sum()).square().sum()
        count = a_c.sum() * l_c.sum() + a_c.sum() * b_c.sum() + b_c.sum() * l_c.sum()
        wanted += (a_c @ across @ l_c + a_c @ across @ b_c + l_c @ within @ b_c) / count
    torch.testing.assert_close(cdls.mismatch(s, z, a, known, b), wanted)
    (slope,) = torch.autograd.grad(wanted + 0.5 * best.square().sum(), best)
    assert slope.abs().max() < 1e-9


def test_dda_scales_by_the_norm_of_the_whole_matrix():
    source, target = one_hot(torch.arange(10) % 3).float(), one_hot(torch.arange(7) % 3).float()
    sides = [torch.cat([torch.ones(len(side), 1), side], dim=1) for side in (source, target)]
    factors = torch.cat([sides[0] / sides[0].sum(0), -sides[1] / sides[1].sum(0)])
    torch.testing.assert_close(dda.discrepancy_scale(Pair(source, target)), (factors @ factors.T).norm())


def test_dama_scatter_is_that_of_the_laplacian():
    rows, groups = random(8, 3).numpy(), np.eye(4)[[0, 0, 1, 1, 1, 2, 3, 3], :3]
    graph = groups @ groups.T * (1 - np.eye(8))
    scatter, weight = dama._pair_scatter(rows, groups)
    np.testing.assert_allclose(scatter, rows.T @ (np.diag(graph.sum(1)) - graph) @ rows)
    assert weight == graph.sum()


def test_ssan_reverses_the_gradient_of_the_embeddings_alone():
    rows, layer = random(7, 4).requires_grad_(), Dense(random(4, 1, seed=1).requires_grad_(), random(1))
    plain = binary_cross_entropy_with_logits(layer(rows), (torch.arange(7) < 3).double()[:, None])
    loss = ssan._domain_loss(layer, Pair(rows[:3], rows[3:]), torch.tensor([0.25]))
    found, wanted = (torch.autograd.grad(value, (rows, layer.weight)) for value in (loss, plain))
    torch.testing.assert_close((loss, *found), (plain, -0.25 * wanted[0], wanted[1]))


def test_every_row_reaches_some_leaf_of_each_tree():
    reach = tnt.Forest(3, lambda *shape: random(*shape) / 4).reach(random(5, tnt.WIDTH).tanh())
    assert reach.shape == (20, 5, 128)
    torch.testing.assert_close(reach.sum(dim=2), torch.ones(20, 5, dtype=torch.float64))
