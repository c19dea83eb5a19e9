"""Spreads a few labels, and the partners' advice, over all of the target's rows."""

import numpy as np

from fedcwan.common.arrays import (
    Flags,
    Floats,
    Ints,
    one_hot,
    sample_by_class,
    softmax,
    standardised,
    unit_rows,
)
from fedcwan.common.defaults import PropagationWeights
from fedcwan.server.teacher.graph import neighbour_graph

SMOOTHING_STEPS = 5
PASSES = 3
# The kernel solve is cubic. Further labels still hold their rows in the passes.
MOST_KERNEL_ROWS = 1000
# The weights are stated for this many labels a class, and this many classes.
USUAL_LABELS = 3
USUAL_CLASSES = 10


class Propagation:
    """What depends on no label is computed once, so that other labels or other advice cost little."""

    def __init__(self, rows: Floats, labels: Ints, n_classes: int, weights: PropagationWeights) -> None:
        self.graph = neighbour_graph(rows, n_classes)
        self._rows, self._weights = rows, weights
        if weights.link_power:
            # The first graph shows which directions matter, and better neighbours are found along those.
            stretched = self._stretched(rows, weights.link_power, weights.link_whitening)
            self.graph = neighbour_graph(stretched, n_classes)
        known = np.flatnonzero(labels >= 0)
        most = max(MOST_KERNEL_ROWS // n_classes, USUAL_LABELS)
        self._anchors = known[sample_by_class(labels[known], most, np.random.default_rng(0))]
        smooth = self._smoothed()
        cosines = smooth @ smooth[self._anchors].T
        self._kernel = cosines + weights.curvature * np.exp(cosines - 1)
        ridge = weights.refit_ridge * len(rows) / 256 * np.eye(rows.shape[1], dtype=np.float32)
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
        logits = np.full((len(labels), len(classes)), scores.min() - 3 * scores.std() - 1)
        logits[:, classes] = scores
        return logits

    def _scores(self, known: Floats, similarity: Floats | None, prior: Floats | None) -> Floats:
        weights, is_labelled = self._weights, known.any(axis=1, keepdims=True)
        counts = known.sum(axis=0)
        plenty = max(float(counts.sum()) / max(int((counts > 0).sum()), 1), 1) / USUAL_LABELS
        blur = self._blur(similarity, plenty)
        from_labels, sizes = self._regress(known, blur, plenty)
        from_partners: Floats = np.zeros_like(known)
        if prior is not None:
            strength = float(np.tanh((prior - prior.mean(axis=1, keepdims=True)).std() / weights.prior_scale))
            from_partners = strength * standardised(prior).astype(np.float32)
            damping = 1 / (1 + weights.prior_damping * strength / plenty**weights.prior_fading)
            from_labels, sizes = damping * from_labels, damping**weights.size_damping * sizes
        heat = (len(counts) / USUAL_CLASSES) ** weights.heat_power
        scores = weights.first_labels * from_labels + weights.first_prior * from_partners
        scores = heat * (scores + weights.first_sizes * sizes)
        steady = weights.labels * from_labels + weights.prior * from_partners
        # Where the classes look equally large, a pass evens out their soft sizes; otherwise it trusts them.
        size_feedback = (
            weights.unevenness * float(np.tanh(weights.unevenness_scale * sizes.std())) - weights.evening
        )
        for step in range(PASSES):
            soft = np.where(is_labelled, known, softmax(scores))
            masses = soft.sum(axis=0) + 1e-3
            # A class that claims rows with more certainty than others is overconfident, not large.
            sharpness = np.log(np.einsum("ij,ij->j", soft, soft) / masses + 1e-3)
            fading = weights.refit * self._refit(soft / masses**weights.mass_power, blur)
            fading += weights.sizes * sizes - weights.sharpness * sharpness
            scores = steady + weights.neighbours * (self.graph @ soft) + weights.decay**step * fading
            scores = heat * (scores + size_feedback * np.log(masses / masses.mean()))
        return np.asarray(scores)

    def _stretched(self, rows: Floats, shared_power: float, whitening: float) -> Floats:
        """Gives most weight to the directions that neighbours share, and less to the very largest."""
        variances = np.square(self._rows).mean(axis=0) + 1e-8
        shared = np.maximum(((self.graph @ self._rows) * self._rows).mean(axis=0) / variances, 0)
        return unit_rows(rows * np.exp(shared_power * shared) / np.sqrt(1 + whitening * variances))

    def _smoothed(self) -> Floats:
        """Rows averaged over their neighbourhoods."""
        smooth, weights = self._rows, self._weights
        for _ in range(SMOOTHING_STEPS):
            smooth = self._rows + weights.smoothing * (self.graph @ smooth)
        return self._stretched(smooth, weights.shared_power, weights.whitening)

    def _blur(self, similarity: Floats | None, plenty: float) -> Floats | None:
        """Lets each class borrow evidence from those like it, the more so the fewer the labels."""
        if similarity is None:
            return None
        sizes, axes = np.linalg.eigh(similarity)
        sizes = np.maximum(sizes, 0.05)
        doubt = self._weights.geometry / plenty**self._weights.geometry_fading
        return np.asarray(axes * (sizes / (sizes + doubt)) @ axes.T, dtype=np.float32)

    def _regress(self, known: Floats, blur: Floats | None, plenty: float) -> tuple[Floats, Floats]:
        """Kernel ridge regression from the labelled rows: each row's scores, and a hint of class sizes."""
        weights = self._weights
        used = known[self._anchors].any(axis=1)
        goals = known[self._anchors[used]]
        counts = goals.sum(axis=0)
        present = counts > 0
        if present.sum() < 2:
            return np.zeros_like(known), np.zeros_like(counts)
        gram = self._kernel[np.ix_(self._anchors[used], used)] + weights.ridge * np.eye(len(goals))
        coefficients = np.zeros((len(self._anchors), len(counts)), dtype=np.float32)
        coefficients[used] = np.linalg.solve(gram, goals - present / present.sum())
        scores = self._kernel @ coefficients
        # A class's mean score estimates its share of the rows, but rises with its number of labels too.
        means = scores.mean(axis=0)
        scores -= means
        log_counts = np.log(np.maximum(counts, 1))
        sizes = (
            means / (scores.std() + 1e-6)
            - weights.count_discount * (log_counts - log_counts[present].mean()) * present
        )
        scale = plenty**weights.label_growth * float(present.mean()) ** weights.missing_class_power
        return scale * _blurred(scores, blur), plenty**weights.size_growth * sizes

    def _refit(self, goals: Floats, blur: Floats | None) -> Floats:
        """Ridge regression on all rows' soft labels, with each row left out of its own score."""
        goals = goals / goals.max()
        goals -= goals.mean(axis=0)
        scores = (self._whitened @ (self._rows.T @ goals) - self._leverage * goals) / (1 - self._leverage)
        return _blurred(scores / (np.abs(scores).max() + 1e-30), blur)


def _blurred(scores: Floats, blur: Floats | None) -> Floats:
    return standardised(scores if blur is None else scores @ blur)
