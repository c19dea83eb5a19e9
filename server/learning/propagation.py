"""Spreads a few labels, and the partners' advice, over all of the target's rows."""

from collections.abc import Sequence

import numpy as np

from fedcwan.common.arrays import (
    Flags,
    Floats,
    Ints,
    one_hot,
    ranks_in_class,
    softmax,
    standardised,
    unit_rows,
)
from fedcwan.common.defaults import PropagationWeights
from fedcwan.common.messages import AnySummary
from fedcwan.server.learning.graph import neighbour_graph

TINY = 1e-6


def pooled_similarity(
    summaries: Sequence[AnySummary], weights: Sequence[float], n_classes: int
) -> Floats | None:
    """The partners' mean class similarity. Two classes that no partner has both of count as unrelated."""
    total, mass = np.zeros((2, n_classes, n_classes))
    for summary, weight in zip(summaries, weights, strict=True):
        # Centring makes n unrelated classes -1/(n - 1) alike, so two are opposite whatever they are.
        if (count := len(summary.classes)) > 2:
            cells = np.ix_(summary.classes, summary.classes)
            total[cells] += weight * ((summary.similarity + summary.similarity.T) / 2 + 1 / (count - 1))
            mass[cells] += weight
    if not mass.any():
        return None
    similarity = total / np.maximum(mass, TINY) - 1 / (n_classes - 1)
    np.fill_diagonal(similarity, 1)
    return similarity


class Propagation:
    """What depends on no label is computed once, so that other labels or other advice cost little."""

    def __init__(self, rows: Floats, labels: Ints, n_classes: int, weights: PropagationWeights) -> None:
        self._rows, self.weights = rows, weights
        # Fewer neighbours where classes are small, or most links would cross between classes.
        neighbours = min(weights.neighbours, -(-len(rows) // n_classes))
        self.graph = neighbour_graph(rows, neighbours, weights.hub_discount)
        # The first graph shows which components matter, and neighbours along those are truer.
        self.graph = neighbour_graph(self._rescaled(rows), neighbours, weights.hub_discount)
        smooth = rows
        for _ in range(weights.smoothing_steps):
            smooth = rows + self.graph @ smooth
        smooth = self._rescaled(smooth)
        known = np.flatnonzero(labels >= 0)
        ranks = ranks_in_class(labels[known], np.random.default_rng(0))
        self._anchors = known[np.argsort(ranks, kind="stable")[: max(weights.kernel_rows, n_classes)]]
        # A Gaussian kernel, whose variance is the squared distance between two unrelated rows.
        self._kernel = 2 * np.exp((smooth[self._anchors] @ smooth.T - 1) / 2)
        # A ridge of the components' mean variance keeps the noisy ones out.
        ridge = len(rows) / rows.shape[1] * np.eye(rows.shape[1], dtype=np.float32)
        self._whitened = rows @ np.linalg.inv(rows.T @ rows + ridge)
        self._leverage = np.einsum("ij,ij->i", self._whitened, rows)[:, None]

    def logits(
        self, labels: Ints, classes: Flags, similarity: Floats | None = None, prior: Floats | None = None
    ) -> Floats:
        """`labels` may hide some that the constructor saw. Only `classes` compete for the rows."""
        scores = self._scores(
            one_hot(labels, len(classes))[:, classes],
            None if similarity is None else similarity[np.ix_(classes, classes)],
            None if prior is None else prior[:, classes],
        )
        scores -= scores.mean(axis=1, keepdims=True)
        # The other classes get a probability of next to nothing, on a finite scale.
        logits = np.full((len(labels), len(classes)), scores.min() + np.log(TINY))
        logits[:, classes] = scores
        return logits

    def _scores(self, known: Floats, similarity: Floats | None, prior: Floats | None) -> Floats:
        weights, counts, labelled = self.weights, known.sum(axis=0), known.any(axis=1)
        evidence, sizes = self._regress(known)
        mixing = self._mixing(similarity, evidence, counts)
        evidence = standardised(evidence @ mixing)
        if prior is not None:
            # The labels' error falls with the root of their number. A flat prior has little say.
            prior = prior - prior.mean(axis=1, keepdims=True)
            worth = weights.prior_weight * float(np.tanh(prior.std())) + TINY
            share = worth / (worth + np.sqrt(counts))
            # Sites differ most in each class's overall level, so that is left to the target's own rows.
            prior = prior - prior.mean(axis=0)
            # A class that partners describe less surely has flatter logits, and would lose its rows.
            advice = standardised(prior / (prior.std(axis=0) + TINY)).astype(np.float32)
            evidence = standardised((1 - share) * evidence + share * advice)
            sizes = (1 - share) * sizes
        offsets = weights.size_weight * sizes
        scores = weights.first_weight * evidence + offsets
        steady = weights.evidence_weight * evidence + offsets
        for step in range(weights.passes):
            soft = softmax(scores)
            soft[labelled] = known[labelled]
            refit = weights.refit_decay**step * standardised(self._refit(soft) @ mixing)
            scores = steady + weights.refit_weight * refit + weights.neighbour_weight * (self.graph @ soft)
        return scores

    def _rescaled(self, rows: Floats) -> Floats:
        """Stretches the components along which neighbours agree, and shrinks the very largest."""
        variances = np.square(self._rows).mean(axis=0) + TINY
        autocorrelations = ((self.graph @ self._rows) * self._rows).mean(axis=0) / variances
        stretch = np.exp(self.weights.stretch * np.maximum(autocorrelations, 0))
        return unit_rows(
            rows * (stretch / np.sqrt(1 + self.weights.whitening * variances / variances.mean()))
        )

    def _regress(self, known: Floats) -> tuple[Floats, Floats]:
        """Kernel ridge regression on the labels: the rows' scores, and how large each class looks."""
        used = known[self._anchors].any(axis=1)
        goals, kernel = known[self._anchors[used]], self._kernel[used]
        present = goals.any(axis=0)
        if present.sum() < 2:
            return np.zeros_like(known), np.zeros_like(known[0])
        gram = kernel[:, self._anchors[used]] + self.weights.kernel_ridge * np.eye(len(goals))
        scores = kernel.T @ np.linalg.solve(gram, goals - present / present.sum()).astype(np.float32)
        means = scores.mean(axis=0)
        scores -= means
        # A class's mean score shows its share of the rows. Small differences are mostly noise.
        sizes = means / (scores.std() + TINY)
        return scores, np.tanh(sizes) * np.tanh(sizes.std())

    def _mixing(self, similarity: Floats | None, scores: Floats, counts: Floats) -> Floats:
        """Lets each class borrow the scores of those like it, as far as the labels bear the likeness out."""
        identity = np.eye(len(counts), dtype=np.float32)
        pairs = np.outer(counts, counts) * (1 - identity) > 0
        if similarity is None or not pairs.any():
            return identity
        directions = unit_rows(scores.T)
        own, theirs = (
            alike[pairs] - alike[pairs].mean() for alike in (directions @ directions.T, similarity)
        )
        agreement = np.clip(unit_rows(own) @ unit_rows(theirs), 0, 1)
        worth = self.weights.similarity_labels * agreement
        return np.asarray(identity + worth / counts.mean() * similarity, dtype=np.float32)

    def _refit(self, soft: Floats) -> Floats:
        """Ridge regression on all rows' soft labels, with each row left out of its own score."""
        # Squares favour the sure rows. Unscaled, a class that is large or sure would take ever more rows.
        goals = np.square(soft)
        goals /= np.square(goals).sum(axis=0) + 1
        goals = standardised(goals - goals.mean(axis=0))
        fitted = self._whitened @ (self._rows.T @ goals)
        return np.asarray(fitted - self._leverage * goals)
