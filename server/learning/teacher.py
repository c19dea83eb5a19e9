"""The teacher: the posterior, with propagation and the experts as far as the evidence supports them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Flags, Floats, Ints, log_softmax, one_hot, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.blend import Opinion, fit_blend, spread_of
from fedcwan.server.learning.consensus import Gaussian
from fedcwan.server.learning.experts import Classifier, Expert, experts_for
from fedcwan.server.learning.nonlinear import Effects, Lift
from fedcwan.server.learning.posterior import Fit, Posterior
from fedcwan.server.learning.propagation import Propagation
from fedcwan.server.learning.separation import clusters, neighbour_agreement, separation
from fedcwan.server.learning.shares import (
    ABSENT,
    among,
    are_known_cases,
    intercepts_for,
    with_given,
)
from fedcwan.server.learning.target import Target
from fedcwan.server.model import Layer

BLEND, VETTING = DEFAULTS.blend, DEFAULTS.vetting


@dataclass(frozen=True)
class Advice:
    """What the partners teach."""

    # The classes to predict: those with labels, and those that partners can teach.
    classes: Flags
    shares: Floats
    consensus: Gaussian | None = None
    # Which classes are alike.
    similarity: Floats | None = None
    # The factor on the consensus's logits that suits a site that it has not seen.
    calibration_slope: float = 1.0
    # How many times more probable the columns' correlations make it that the partners are unrelated.
    doubt: float = 1.0
    # What the rounds teach beyond the linear codes, and the same as further codes, one for each class.
    effects: Effects | None = None
    lift: Lift | None = None

    def design(self, codes: Floats) -> Floats:
        """Returns the codes that the consensus is of."""
        return codes if self.lift is None else np.hstack([codes, self.lift(codes)])


@dataclass(frozen=True)
class Lesson:
    advice: Advice
    logits: Floats
    # Of the teacher's checked rows.
    held_out: Floats
    # The weighted parts of `logits`: a layer on the advice's design, the graph's logits, and the experts.
    linear: Layer
    propagated: Floats | None
    experts: tuple[tuple[float, Classifier], ...]
    # How far the target follows the partners' consensus, from 0 to 1.
    following: float


class Teacher:
    def __init__(self, target: Target, given_shares: Floats | None = None) -> None:
        """`given_shares` fix the class shares, but for those that are NaN."""
        self.labels, self._target, self.given_shares = target.labels, target, given_shares
        n_classes = len(target.study.classes)
        self._counts = target.label_counts
        self._by_class = target.by_class
        self.propagation = Propagation(target.rows, self.labels, n_classes, DEFAULTS.propagation)
        # A class's only label is never held out.
        checked = np.flatnonzero(np.isin(self.labels, np.flatnonzero(self._counts > 1)))
        self.checked = checked[np.argsort(self.labels[checked], kind="stable")]
        self._folds = np.arange(len(checked)) % BLEND.folds

    @cached_property
    def own_advice(self) -> Advice | None:
        """What the target has alone; None where fewer than two classes have labels."""
        labelled = self._counts > 0
        return Advice(labelled, labelled / labelled.sum()) if labelled.sum() > 1 else None

    @cached_property
    def alone(self) -> Lesson | None:
        return self.teach(self.own_advice) if self.own_advice else None

    def soft_labels(self, lesson: Lesson) -> Floats:
        """Returns each row's label, or else its class probabilities."""
        known = one_hot(self.labels, len(self._counts))
        return np.where(self.labels[:, None] >= 0, known, softmax(lesson.logits)).astype(np.float32)

    def suffices(self, advice: Advice) -> bool:
        """Returns whether the target has labels of its own for every class that it is advised on."""
        return self.own_advice is not None and not (advice.classes & ~self.own_advice.classes).any()

    def is_outdone(self, lesson: Lesson) -> bool:
        """Returns whether the held-out labels show, beyond doubt, that the target does better alone."""
        # Alone, it has no word on a class without labels, and such a class's rows are never held out.
        if self.alone is None or len(self.checked) < VETTING.few_rows or not self.suffices(lesson.advice):
            return False
        truth, labels = self.labels[self.checked], np.maximum(self._counts, ABSENT**2)

        def scores(own: Lesson) -> Floats:
            # Labels picked by class are scored as at their own shares.
            shift = np.log(labels / softmax(own.logits).mean(axis=0).clip(ABSENT)) if self._by_class else 0
            return log_softmax(own.held_out + shift)[np.arange(len(truth)), truth]

        losses = scores(self.alone) - scores(lesson)
        error = np.sqrt(len(losses)) * losses.std(ddof=1)
        return bool(losses.sum() > max(VETTING.significant_score * error, -np.log(VETTING.fault_probability)))

    def teach(self, advice: Advice) -> Lesson:
        advice = self._lifted(replace(advice, shares=self._shares(advice)))
        first, mixture, fit = self._first_opinions(advice)
        opinions = first + [opinion for opinion, _ in self._experts]
        # The target's own labels soon show better than the partners how sure it may be.
        slope = advice.calibration_slope ** (BLEND.prior_labels / (BLEND.prior_labels + self._counts.sum()))
        # Features find their clusters whatever the partners' drift, so their graph stays as sure as it is.
        slopes = [1.0 if own.is_graph and not self._target.is_table else slope for own in first]
        weights = np.pad(_usual_weights(first, mixture, slopes), (0, len(self._experts)))
        if len(opinions) > 1 or fit is None:
            truth, row_weights = self.labels[self.checked], self.row_weights(first[0].logits)
            weights = fit_blend(opinions, weights, truth, row_weights, free_offsets=not self._by_class)
        parts = [weight * opinion.logits for weight, opinion in zip(weights, opinions, strict=True)]
        graph = [
            part for part, opinion in zip(parts, opinions, strict=True) if opinion.is_graph and part.any()
        ]
        logits = np.sum(parts, axis=0)
        offsets = self._offsets(logits, advice, fit and first[0].logits, has_graph=bool(graph))
        width = self._target.codes.shape[1]
        linear = (
            fit.layer if fit else Layer(np.zeros((width, len(offsets))), np.zeros(len(offsets)), "linear")
        )
        return Lesson(
            advice=advice,
            logits=logits + offsets,
            held_out=np.tensordot(weights, [opinion.held_out for opinion in opinions], 1) + offsets,
            linear=Layer(weights[0] * linear.weight, weights[0] * linear.bias + offsets, "linear"),
            propagated=np.sum(graph, axis=0) if graph else None,
            experts=tuple(
                (float(weight), classifier)
                for weight, (_, classifier) in zip(weights[len(first) :], self._experts, strict=True)
                if weight
            ),
            following=fit.following if fit else 0.0,
        )

    def _lifted(self, advice: Advice) -> Advice:
        """Returns the advice with the rounds' logits as further codes, which labels can correct too."""
        if advice.effects is None or (consensus := advice.consensus) is None:
            return advice
        mean, unit = advice.calibration_slope * consensus.mean, np.sqrt(consensus.scale)
        lift = advice.effects.lift(self._target, self._target.codes @ mean, advice.shares)
        contrasts = np.eye(mean.shape[1]) - 1 / mean.shape[1]
        covariance = (lift.factor * advice.calibration_slope) ** 2 * consensus.covariance
        covariance = np.pad(covariance, (0, len(contrasts)))
        consensus = Gaussian(np.vstack([lift.factor * mean, unit * contrasts]), covariance, consensus.scale)
        return replace(advice, consensus=consensus, calibration_slope=1.0, lift=lift.scaled(1 / unit))

    def row_weights(self, logits: Floats) -> Floats:
        """Returns weights with mean 1 that give the checked rows the class shares of all rows."""
        if not (self._by_class and len(self.checked)):
            return np.ones(len(self.checked))
        shares = softmax(logits).mean(axis=0) + 1 / len(logits)
        weights = (shares / np.maximum(self._counts, 1))[self.labels[self.checked]]
        return np.asarray(weights / weights.mean())

    def _first_opinions(self, advice: Advice) -> tuple[list[Opinion], Floats, Fit | None]:
        """Returns the posterior and the propagation, and the share of the blend that each starts with."""
        is_table, priors = self._target.is_table, dict[bytes, Floats]()

        def graph_logits(labels: Ints) -> Floats:
            prior = priors[labels.tobytes()] if advice.consensus else None
            return self.propagation.logits(labels, advice.classes, advice.similarity, prior)

        if not is_table and not advice.consensus and self._by_class:
            return [self._opinion(graph_logits)._replace(is_graph=True)], np.ones(1), None
        by_class = self._by_class or (self.given_shares is not None and not np.isnan(self.given_shares).any())
        by_class = by_class or are_known_cases(self._counts, advice.shares)
        codes = advice.design(self._target.codes)
        posterior = Posterior(codes, advice.shares, advice.consensus, by_class=by_class, doubt=advice.doubt)
        fits = []

        def posterior_logits(labels: Ints) -> Floats:
            fits.append(posterior.fit(labels))
            priors[labels.tobytes()] = fits[-1].layer(codes)
            return priors[labels.tobytes()]

        linear = self._opinion(posterior_logits)
        slope = 1.0 if self._counts.any() else self._table_slope(advice)
        share = self._clustering(softmax(slope * linear.logits))
        is_unaided = fits[0].following < 0.5
        if is_table and not share and not is_unaided:
            return [linear], np.ones(1), fits[0]
        graph = self._opinion(graph_logits)._replace(is_graph=True)
        if not is_table:
            share = (1 + share) / 2 if advice.consensus else 1.0
        elif is_unaided:
            # On a few labels alone the posterior is too unsure to show how far the classes stand apart.
            share = max(share, self._held_out_share(graph))
        return [linear, graph], np.array([1 - share, share]), fits[0]

    def _held_out_share(self, graph: Opinion) -> float:
        """Returns the propagation's share of the blend, from how many held-out labels it gets right."""
        if not (count := len(truth := self.labels[self.checked])):
            return 0.5
        chance = self._counts.max() / self._counts.sum()
        skill = (np.mean(graph.held_out.argmax(axis=1) == truth) - chance) / (1 - chance + 1 / count)
        return float(np.interp(skill, BLEND.held_out_skills, (0, 1)))

    def _table_slope(self, advice: Advice) -> float:
        """Partners that cannot predict each other cannot say which of a table's clusters is which class."""
        return advice.calibration_slope if self._target.is_table else 1.0

    def _clustering(self, probabilities: Floats) -> float:
        """Returns how surely the classes form separate clusters, from 0 to 1."""
        apart = separation(probabilities)
        if self._target.is_table and apart > BLEND.separations[0]:
            # Classes that are cut from one continuum can be told apart, yet form no clusters.
            apart = min(apart, neighbour_agreement(self.propagation.graph, probabilities.argmax(axis=1)))
        return float(np.interp(apart, BLEND.separations, (0, 1)))

    def _shares(self, advice: Advice) -> Floats:
        """Returns the partners' shares, unless they are given, or the rows form clusters of other sizes."""
        shares, classes = among(advice.shares, advice.classes), advice.classes
        if self.given_shares is not None:
            return among(with_given(shares, self.given_shares), classes)
        if advice.consensus is None:
            return shares
        logits = self._target.codes @ advice.consensus.mean[:, classes]
        # One strong column makes clusters too, so the partners must find the classes themselves far apart.
        if sureness := float(
            np.interp(separation(softmax(self._table_slope(advice) * logits)), BLEND.separations, (0, 1))
        ):
            starts = softmax(logits), softmax(logits + intercepts_for(logits, shares[classes]))
            memberships = clusters(logits, starts)
            seen = memberships.mean(axis=0) + 1 / len(logits)
            shares[classes] *= (seen / shares[classes]) ** min(sureness, self._clustering(memberships))
        return among(shares, classes)

    def _offsets(
        self, logits: Floats, advice: Advice, posterior: Floats | None, *, has_graph: bool
    ) -> Floats:
        """Returns what gives the blend the posterior's class shares, or the given ones."""
        shares = advice.shares if posterior is None else softmax(posterior).mean(axis=0).clip(ABSENT)
        if self.given_shares is not None:
            return intercepts_for(logits, among(with_given(shares, self.given_shares), advice.classes))
        if posterior is not None and np.array_equal(logits, posterior):
            return np.zeros(len(shares))
        if not has_graph:
            return intercepts_for(logits, shares)
        # Clusters show their own sizes, so the shares only act as prior odds.
        even = among(np.ones(len(shares)), advice.classes)
        implied = even if posterior is None else softmax(logits).mean(axis=0).clip(ABSENT)
        offsets = np.where(advice.classes, np.log(shares / implied), np.log(ABSENT))
        # But the graph evens classes out, which a rare one must be spared.
        is_rare = advice.classes & (shares < BLEND.rare_share * even)
        if posterior is None or not is_rare.any():
            return offsets
        reached = softmax(logits + offsets).mean(axis=0).clip(ABSENT)
        return intercepts_for(logits, with_given(reached, np.where(is_rare, shares, np.nan)))

    @cached_property
    def _experts(self) -> list[tuple[Opinion, Classifier]]:
        return [self._consult(expert) for expert in experts_for(self._target)]

    def _consult(self, expert: Expert) -> tuple[Opinion, Classifier]:
        encoded, further, fitted = self._target.encoded, self._target.further_labels, []

        def logits(labels: Ints) -> Floats:
            labels = np.concatenate([labels, further])
            known = np.flatnonzero(labels >= 0)
            fitted.append(expert(encoded[known], labels[known]))
            return fitted[-1](encoded[: len(self.labels)])

        return self._opinion(logits), fitted[0]

    def _opinion(self, logits: Callable[[Ints], Floats]) -> Opinion:
        whole = logits(self.labels)
        held_out = np.zeros((len(self.checked), whole.shape[1]))
        for fold in np.unique(self._folds):
            rows, labels = self.checked[self._folds == fold], self.labels.copy()
            labels[rows] = UNLABELLED
            held_out[self._folds == fold] = logits(labels)[rows]
        return Opinion(whole, held_out)


def _usual_weights(opinions: list[Opinion], mixture: Floats, slopes: list[float]) -> Floats:
    """The posterior's logits are calibrated but for `slopes`, and the graph's have no scale of their own."""
    spreads = np.array([spread_of(opinion.logits) for opinion in opinions])
    usual = np.where([opinion.is_graph for opinion in opinions], BLEND.graph_spread, spreads) * slopes
    return np.asarray(mixture * (mixture @ usual) / spreads)
