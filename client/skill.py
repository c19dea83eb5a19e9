"""What a source can say about its own labels: how well they can be learnt, and which classes are alike."""

import numpy as np

from fedcwan.common.arrays import (
    Floats,
    Ints,
    class_averages,
    class_sums,
    ranks_in_class,
    row_blocks,
    unit_rows,
)

FOLDS = 5
RIDGE = 1.0


def cross_validated_recall(rows: Floats, labels: Ints) -> Floats:
    """Of a ridge classifier that weighs all classes alike."""
    counts = np.bincount(labels)
    if len(counts) < 2:
        return np.zeros(1)
    weights = (counts.mean() / counts)[:, None]
    folds = ranks_in_class(labels, np.random.default_rng(0)) % FOLDS
    members = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]

    def design(held: Ints) -> Floats:
        return np.pad(rows[held], ((0, 0), (0, 1)), constant_values=1).astype(np.float64)

    def products(held: Ints) -> tuple[Floats, Floats]:
        own = design(held)
        return (own * weights[labels[held]]).T @ own, (weights * class_sums(own, labels[held], len(counts))).T

    grams, moments = map(np.array, zip(*map(products, members), strict=True))
    right = np.zeros(len(labels))
    for fold, held in enumerate(members):
        # Held-out rows thin the classes unevenly, and an intercept fitted to that would vote against them.
        gram = grams.sum(axis=0) - grams[fold] + RIDGE * np.eye(grams.shape[1])
        moment = moments.sum(axis=0) - moments[fold]
        centred = moment - np.outer(gram[:, -1], moment[-1] / gram[-1, -1])
        right[held] = (design(held) @ np.linalg.solve(gram, centred)).argmax(axis=1) == labels[held]
    return np.bincount(labels, right) / counts


def class_similarity(rows: Floats, labels: Ints) -> Floats:
    """Cosines between the centred class means, once what varies within classes is scaled down."""
    centres, scatter = class_averages(rows, labels), np.zeros((rows.shape[1],) * 2)
    for block in row_blocks(rows):
        residuals = rows[block] - centres[labels[block]]
        scatter += residuals.T @ residuals
    variances, axes = np.linalg.eigh(scatter)
    whitening = axes / np.sqrt(variances + 0.3 * variances.mean() + 1e-9)
    sums = [
        class_sums(unit_rows(rows[block] @ whitening), labels[block], len(centres))
        for block in row_blocks(rows)
    ]
    means = np.sum(sums, axis=0) / np.bincount(labels)[:, None]
    directions = unit_rows(means - means.mean(axis=0))
    return np.clip(directions @ directions.T, -1, 1)
