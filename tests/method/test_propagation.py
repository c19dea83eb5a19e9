import numpy as np
import pytest

from fedcwan.common.arrays import UNLABELLED, one_hot, ranks_in_class, unit_rows
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.propagation import Propagation


def clusters(n_classes, per_class, labelled):
    rng = np.random.default_rng(n_classes)
    truth = np.tile(np.arange(n_classes), per_class)
    values = rng.normal(rng.normal(size=(n_classes, 32))[truth], 0.7).astype(np.float32)
    labels = np.where(ranks_in_class(truth, rng) < labelled, truth, UNLABELLED)
    rows = unit_rows(values - values.mean(axis=0))
    return Propagation(rows, labels, n_classes, DEFAULTS.propagation), labels, truth


@pytest.mark.parametrize(
    ("n_classes", "per_class", "labelled"), [(2, 3, 1), (2, 200, 1), (3, 100, 60), (200, 6, 1), (200, 10, 7)]
)
def test_clear_classes_are_found_at_any_size(n_classes, per_class, labelled):
    propagation, labels, truth = clusters(n_classes, per_class, labelled)
    guesses = propagation.logits(labels, np.ones(n_classes, bool)).argmax(axis=1)
    assert (guesses == truth)[labels < 0].mean() > 0.95


@pytest.mark.parametrize("scale", [0.3, 1, 30])
@pytest.mark.parametrize("labelled_classes", [0, 1, 3])
def test_a_noisy_prior_of_any_scale_teaches_classes_without_labels(scale, labelled_classes):
    propagation, labels, truth = clusters(5, 40, 3)
    prior = scale * np.random.default_rng(0).normal(1.5 * one_hot(truth, 5))
    labels = np.where(labels < labelled_classes, labels, UNLABELLED)
    guesses = propagation.logits(labels, np.ones(5, bool), np.eye(5), prior).argmax(axis=1)
    assert (guesses == truth).mean() > 0.95 > (prior.argmax(axis=1) == truth).mean()


def test_a_class_out_of_the_running_is_never_chosen():
    propagation, labels, _ = clusters(4, 20, 2)
    assert set(propagation.logits(labels, np.arange(4) != 2).argmax(axis=1)) == {0, 1, 3}
