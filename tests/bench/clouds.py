"""Small Gaussian sites, whose classes any working method can tell apart."""

from dataclasses import replace

import numpy as np

from fedcwan.common.matching import propose_study
from fedcwan.common.site_data import Layout, SiteData
from fedcwan.simulations.problem import Problem


def cloud(width, seed, *, n_classes=3, per_class=20, centres_seed=None):
    labels = np.tile(np.arange(n_classes), per_class)
    centres = np.random.default_rng([centres_seed or seed, 1]).normal(size=(n_classes, width))
    return np.random.default_rng(seed).normal(centres[labels], 0.5).astype(np.float32), labels


def site(name, width, seed, **options):
    values, labels = cloud(width, seed, **options)
    classes = tuple("abcdefgh"[: labels.max() + 1])
    return SiteData(name, values, Layout(width=width), labels, classes, kind="features")


def problem_and_truth(widths=(12, 16), *, labelled=6, same_columns=False):
    alike = {"centres_seed": 99} if same_columns else {}
    target = site("target", 10, 0, **alike)
    sources = [site(f"source{k}", width, k + 1, **alike) for k, width in enumerate(widths)]
    known = np.arange(len(target.labels)) < labelled
    given = replace(target, labels=np.where(known, target.labels, -1))
    study = propose_study(given, sources, same_columns=same_columns)
    return Problem(given, tuple(sources), study), np.where(known, -1, target.labels)
