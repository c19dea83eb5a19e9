"""The teacher: propagation and the experts, cross-validated and blended."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Flags, Floats, Ints, Matrix, one_hot, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.teacher.blend import Opinion, fit_blend, spread_of
from fedcwan.server.teacher.experts import Classifier, Expert, experts_for
from fedcwan.server.teacher.propagation import Propagation

FOLDS = 3
# With this many labels a class, their counts and the soft labels say equally much about class sizes.
COUNT_DOUBT = 8
# The share of the blend that these may plausibly deserve.
FALLBACK_SHARE = 0.12
EXPERT_SHARE = 0.6
# A forest is slow to apply, so an expert with less of the blend than this is left out.
LEAST_EXPERT_SHARE = 0.03


@dataclass(frozen=True)
class Lesson:
    logits: Floats
    # Of the teacher's checked rows.
    held_out: Floats
    # The part of `logits` that comes from the graph, and the weighted experts that make up the rest.
    propagated: Floats
    experts: tuple[tuple[float, Classifier], ...]


class Teacher:
    """`rows` are the first of the `encoded` rows. The others are labelled, and serve only the experts."""

    def __init__(
        self, rows: Floats, encoded: Matrix, labels: Ints, n_classes: int, *, is_table: bool
    ) -> None:
        self.labels = labels[: len(rows)]
        self._all_labels, self._encoded, self._is_table = labels, encoded, is_table
        self._counts = one_hot(self.labels, n_classes).sum(axis=0)
        weights = DEFAULTS.table_propagation if is_table else DEFAULTS.feature_propagation
        self.propagation = Propagation(rows, self.labels, n_classes, weights)
        # A class's only label is never held out.
        checked = np.flatnonzero(np.isin(self.labels, np.flatnonzero(self._counts > 1)))
        self.checked = checked[np.argsort(self.labels[checked], kind="stable")]
        self._folds = np.arange(len(checked)) % FOLDS

    @cached_property
    def alone(self) -> Lesson | None:
        """None where fewer than two classes have labels."""
        return None if self._own is None else self._blend([self._own], self._experts)

    def advised(self, classes: Flags, similarity: Floats | None, prior: Floats | None) -> Lesson | None:
        if similarity is None and prior is None:
            return self.alone
        opinion = self._opinion(lambda labels: self.propagation.logits(labels, classes, similarity, prior))
        # Where the labels show that the advice misleads, the blend falls back on the target's own opinion.
        fallback = [self._own] if self._own is not None and self._counts[classes].all() else []
        return self._blend([opinion, *fallback], self._experts)

    def row_weights(self, logits: Floats) -> Floats:
        """Of the checked rows, with mean 1. Labels are often drawn by class, but other rows are not."""
        if not len(self.checked):
            return np.ones(0)
        shares = softmax(logits).mean(axis=0) + 0.1 / len(self._counts)
        shares += self._faith_in_counts * (self._counts / self._counts.sum() - shares)
        weights = (shares / np.maximum(self._counts, 1))[self.labels[self.checked]]
        return np.asarray(weights / weights.mean())

    @cached_property
    def _faith_in_counts(self) -> float:
        """From 0 to 1: how far the labels' counts show how common the classes are."""
        # Equal counts mean that so many were picked of each class, and a count of 0 that one was left out.
        at_most = np.count_nonzero(self._counts == self._counts.max())
        if at_most > max(len(self._counts) // 3, 1) or not self._counts.all():
            return 0.0
        return float(self._counts.mean() / (self._counts.mean() + COUNT_DOUBT))

    @cached_property
    def _own(self) -> Opinion | None:
        if np.count_nonzero(self._counts) < 2:
            return None
        return self._opinion(lambda labels: self.propagation.logits(labels, self._counts > 0))

    @cached_property
    def _experts(self) -> list[tuple[Opinion, Classifier]]:
        counts = np.bincount(self._all_labels[self._all_labels >= 0], minlength=len(self._counts))
        return [
            self._consult(expert) for expert in experts_for(self._encoded, counts, is_table=self._is_table)
        ]

    def _consult(self, expert: Expert) -> tuple[Opinion, Classifier]:
        fitted = []

        def logits(labels: Ints) -> Floats:
            labels = np.concatenate([labels, self._all_labels[len(labels) :]])
            known = np.flatnonzero(labels >= 0)
            fitted.append(expert(self._encoded[known], labels[known]))
            return fitted[-1](self._encoded[: len(self.labels)])

        return self._opinion(logits), fitted[0]

    def _opinion(self, logits: Callable[[Ints], Floats]) -> Opinion:
        whole = logits(self.labels)
        held_out = np.empty((len(self.checked), whole.shape[1]))
        for fold in np.unique(self._folds):
            rows, labels = self.checked[self._folds == fold], self.labels.copy()
            labels[rows] = UNLABELLED
            held_out[self._folds == fold] = logits(labels)[rows]
        return Opinion(whole, held_out)

    def _blend(self, propagated: list[Opinion], experts: list[tuple[Opinion, Classifier]]) -> Lesson:
        opinions = propagated + [opinion for opinion, _ in experts]
        truth = self.labels[self.checked]
        plausible = [FALLBACK_SHARE] * (len(propagated) - 1) + [EXPERT_SHARE] * len(experts)
        row_weights = self.row_weights(propagated[0].logits)
        weights, offsets = fit_blend(opinions, truth, row_weights, plausible, self._faith_in_counts)
        shares = weights * [spread_of(opinion.logits) for opinion in opinions]
        weights[1:][shares[1:] < LEAST_EXPERT_SHARE * shares.sum()] = 0
        parts = [weight * opinion.logits for weight, opinion in zip(weights, opinions, strict=True)]
        return Lesson(
            logits=np.sum(parts, axis=0) + offsets,
            held_out=np.tensordot(weights, [opinion.held_out for opinion in opinions], 1) + offsets,
            propagated=np.sum(parts[: len(propagated)], axis=0) + offsets,
            experts=tuple(
                (float(weight), classifier)
                for weight, (_, classifier) in zip(weights[len(propagated) :], experts, strict=True)
                if weight
            ),
        )
