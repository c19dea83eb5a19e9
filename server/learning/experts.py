"""Classifiers that can beat the posterior where labels are plentiful or most columns are useless."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedcwan.common.arrays import Floats, Ints, Matrix, class_averages, ranks_in_class
from fedcwan.common.data.codes import KNOTS, quantile_means
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.forest import Forest
from fedcwan.server.learning.target import Target
from fedcwan.server.model import Layer

# Trees are coarser past this many columns times classes, and see a sample past this many times rows.
LIGHT_EFFORT = 600
MOST_EFFORT = 20_000_000
MOST_TREE_OUTPUTS = 10_000

Classifier = Layer | Forest
# Given encoded rows and labels that cover every class.
Expert = Callable[[Matrix, Ints], Classifier]


def experts_for(target: Target) -> list[Expert]:
    """Returns those that stand a chance against the posterior, given the labels in each class."""
    labels = np.concatenate([target.labels, target.further_labels])
    counts = np.bincount(labels[labels >= 0], minlength=len(target.study.classes))
    if not counts.all():
        return []
    is_table, width = target.is_table, target.encoded.shape[1]
    has_plenty = counts.mean() >= DEFAULTS.blend.expert_labels
    experts: list[Expert] = []
    # The posterior is a logistic regression too, but may see only components, or a sample of the labels.
    if has_plenty and (target.coding is None or len(target.further_labels)):
        experts.append(_logistic)
    if is_table and counts.mean() >= DEFAULTS.blend.folds and width >= DEFAULTS.blend.sparse_columns:
        experts.append(_sparse_discriminant)
    if is_table and has_plenty and len(counts) * width <= MOST_TREE_OUTPUTS:
        experts.append(_boosted_trees)
    return experts


def _logistic(rows: Matrix, labels: Ints) -> Layer:
    import warnings

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # The same penalty for standardised columns as for rows of unit length.
        fitted = LogisticRegression(
            C=DEFAULTS.blend.expert_variance / float((rows * rows).sum() / len(labels) or 1)
        ).fit(rows, labels)
    lacking = labels.max() + 1 - len(fitted.coef_)
    return Layer(
        np.pad(fitted.coef_.T, ((0, 0), (lacking, 0))), np.pad(fitted.intercept_, (lacking, 0)), "linear"
    )


def _sparse_discriminant(rows: Floats, labels: Ints) -> Layer:
    """Nearest class mean, with each column weighted by the chance that it tells the classes apart at all."""
    counts, degrees = np.bincount(labels), DEFAULTS.posterior.prior_degrees
    means = class_averages(rows, labels).astype(np.float64)
    middle = counts @ means / len(labels)
    squares = np.square(rows - means[labels]).sum(axis=0)
    variances = (squares + degrees) / (len(labels) - len(counts) + degrees)
    evidence = counts @ np.square(means - middle) / variances
    # A useful column's class means are taken to vary half as much as its rows.
    shrinkage = counts.mean() / (counts.mean() + 2)
    log_ratios = (shrinkage * evidence + (len(counts) - 1) * np.log(1 - shrinkage)) / 2
    useful = np.full(len(variances), 0.1)
    for _ in range(20):
        share = (useful.sum() + 1) / (len(useful) + 2)
        useful = (1 + np.tanh((log_ratios + np.log(share / (1 - share))) / 2)) / 2
    gaps = shrinkage * (means - middle)
    weight = gaps * useful / variances
    return Layer(weight.T, -(weight * (middle + gaps / 2)).sum(axis=1), "linear")


def _boosted_trees(rows: Floats, labels: Ints) -> Forest:
    from sklearn.ensemble import HistGradientBoostingClassifier

    leaf_rows = int(np.clip(len(labels) // 15, 5, 20))
    boosting = HistGradientBoostingClassifier(max_depth=10, min_samples_leaf=leaf_rows, random_state=0)
    # Each round grows a tree for every class, and each tree looks at every column.
    classes = int(labels.max()) + 1
    effort = rows.shape[1] * (classes if classes > 2 else 1)
    if effort > LIGHT_EFFORT:
        boosting.set_params(max_iter=40, learning_rate=0.25)
    if len(labels) * effort > MOST_EFFORT:
        ranks = ranks_in_class(labels, np.random.default_rng(0))
        kept = ranks < np.maximum(np.bincount(labels) * MOST_EFFORT / (len(labels) * effort), 20)[labels]
        rows, labels = rows[kept], labels[kept]
    if np.bincount(labels).min() < 10:
        # It would set rows of each class aside.
        boosting.set_params(early_stopping=False)
    # Its own thresholds would lie at single rows' values, so it sees only bins between means of several.
    edges = [np.unique(knots) for knots in quantile_means(np.sort(rows.astype(float), axis=0))]
    edges = [(knots[1:] + knots[:-1]) / 2 for knots in edges]
    bins = np.column_stack([own.searchsorted(column) for own, column in zip(edges, rows.T, strict=True)])
    forest = forest_of(boosting.fit(bins, labels))
    table = np.array([np.pad(own, (0, KNOTS - len(own))) for own in edges])
    return forest._replace(thresholds=table[forest.columns, forest.thresholds.astype(int)])


def forest_of(fitted: Any) -> Forest:
    # scikit-learn has no public view of these trees; a test compares the copy with the original.
    trees = [tree.nodes for one_round in fitted._predictors for tree in one_round]
    starts = np.cumsum([0, *map(len, trees)])[:-1]
    nodes = np.concatenate(trees)
    children = (
        np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(starts, list(map(len, trees)))[:, None]
    )
    return Forest(
        roots=starts.reshape(len(fitted._predictors), -1),
        columns=nodes["feature_idx"].astype(np.int64),
        thresholds=nodes["num_threshold"],
        children=np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children),
        values=nodes["value"],
        baseline=fitted._baseline_prediction.ravel(),
    )
