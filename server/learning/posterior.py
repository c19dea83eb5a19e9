"""The target's own multinomial logistic model: the partners' consensus, updated by the target's labels.

The target is one more site, which may differ from the consensus little or wholly. Each hypothesis on that is
a Gaussian prior. Laplace's approximation (Bishop 2006, section 4.5) gives its posterior and its marginal
likelihood, by which the hypotheses are averaged.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fedcwan.common.arrays import Floats, Ints, log_softmax, softmax
from fedcwan.common.defaults import DEFAULTS, Hypothesis
from fedcwan.server.learning.consensus import Gaussian
from fedcwan.server.learning.shares import ABSENT, intercepts_for
from fedcwan.server.model import Layer

MODEL = DEFAULTS.posterior
# A hypothesis that all labels leave less probable than this is not tried again on a part of them.
NEGLIGIBLE = 0.002


@dataclass(frozen=True)
class _Prior:
    hypothesis: Hypothesis
    # Along the axes of the consensus's covariance, with the intercept last.
    mean: Floats
    deviations: Floats


class Fit(NamedTuple):
    # From the model's codes to logits.
    layer: Layer
    # How far the target follows the consensus, from 0 to 1.
    following: float


class Posterior:
    def __init__(
        self, codes: Floats, shares: Floats, consensus: Gaussian | None, *, by_class: bool, doubt: float = 1.0
    ) -> None:
        """`by_class` says that the labels were picked by class, and so must not move the `shares`.

        `doubt` multiplies the prior odds that the target has nothing in common with the consensus.
        """
        self._contrasts = max(int(np.count_nonzero(shares > ABSENT)) - 1, 1)
        self._shares, self._by_class, self._axes = shares, by_class, None
        width, n_classes = codes.shape[1], len(shares)
        mean, variances, hypotheses = np.zeros((width, n_classes)), np.zeros(width), MODEL.unrelated
        if consensus is not None:
            variances, self._axes = np.linalg.eigh(consensus.covariance)
            codes, mean, hypotheses = codes @ self._axes, self._axes.T @ consensus.mean, MODEL.hypotheses
        shape = np.ones(width)
        if consensus is None:
            sizes, self._axes = np.linalg.eigh(codes.T @ codes / len(codes))
            codes, shape = codes @ self._axes, sizes.clip(1e-12) ** MODEL.component_power
            shape /= max(shape @ sizes, 1e-12)
        self._codes = np.pad(codes, ((0, 0), (0, 1)), constant_values=1)
        self._moments = self._codes.T @ self._codes / len(codes)
        self._priors, explained = [], float(np.square(codes @ mean).mean())
        for hypothesis in hypotheses:
            if not (following := hypothesis.following):
                hypothesis = hypothesis._replace(probability=doubt * hypothesis.probability)
            own = hypothesis.variance * (consensus.scale if consensus and following else 1)
            intercepts = intercepts_for(codes @ mean * following, shares) if following else np.log(shares)
            # The further classes stand apart, the further an intercept must move to change their shares.
            spread = following**2 * explained + own
            spreads = np.append(
                following**2 * variances.clip(0) + own * shape, MODEL.intercept_variance * (1 + spread)
            )
            self._priors.append(
                _Prior(hypothesis, np.vstack([following * mean, intercepts]), np.sqrt(spreads))
            )

    def fit(self, labels: Ints) -> Fit:
        """The first call takes all labels. Later ones may hide some."""
        known = np.flatnonzero(labels >= 0)
        results = [self._update(prior, known, labels[known]) for prior in self._priors]
        evidence, modes, variances = map(np.array, zip(*results, strict=True))
        weights = softmax(evidence + np.log([prior.hypothesis.probability for prior in self._priors]))
        following = float(weights @ [prior.hypothesis.following for prior in self._priors])
        self._priors = [
            prior for prior, weight in zip(self._priors, weights, strict=True) if weight > NEGLIGIBLE
        ]
        # Averaging over the posterior flattens the logits about so much (MacKay 1992).
        coefficients = np.tensordot(weights / np.sqrt(1 + variances / (2 * self._contrasts)), modes, 1)
        weight, bias = coefficients[:-1], coefficients[-1]
        if not len(known):
            bias = intercepts_for(self._codes[:, :-1] @ weight, self._shares)
        elif self._by_class:
            # Flattening must not draw the shares towards even ones.
            plain = softmax(self._codes @ np.tensordot(weights, modes, 1)).mean(axis=0).clip(ABSENT)
            bias = intercepts_for(self._codes[:, :-1] @ weight, plain)
        bias = np.where(self._shares > ABSENT, bias, np.log(ABSENT) + bias.min())
        return Fit(Layer(weight if self._axes is None else self._axes @ weight, bias, "linear"), following)

    def _update(self, prior: _Prior, known: Ints, labels: Ints) -> tuple[float, Floats, float]:
        """Returns the log marginal likelihood, the mode, and the mean variance of a row's logit."""
        moments = self._moments * np.outer(prior.deviations, prior.deviations)
        if not len(known):
            return 0.0, prior.mean, float(np.trace(moments[:-1, :-1]))
        goals = np.eye(len(self._shares))[labels]
        offsets = self._codes[known] @ prior.mean
        if self._by_class:
            # The correction for case-control sampling.
            offsets += np.log(goals.mean(axis=0).clip(ABSENT**2) / self._shares)
        design = self._codes[known] * prior.deviations
        basis = _row_basis(design)
        evidence, steps, curvature = laplace(design @ basis, offsets, goals, self._contrasts)
        learnt = np.eye(len(curvature)) - np.linalg.inv(curvature)
        variance = np.trace(moments) - np.vdot(learnt, basis.T @ moments @ basis)
        return evidence, prior.mean + prior.deviations[:, None] * (basis @ steps), float(variance)


def laplace(design: Floats, offsets: Floats, goals: Floats, contrasts: int) -> tuple[float, Floats, Floats]:
    """Fits softmax(offsets + design @ u) to one-hot `goals`, with u ~ Normal(0, I).

    Returns the log marginal likelihood, the mode of u, and its precision averaged over the classes'
    contrasts, which is exact for two classes.
    """
    # Scaled by a rough curvature, the search needs few steps.
    units = 1 / np.sqrt(1 + np.square(design).sum(axis=0) / (4 * contrasts))[:, None]
    shape, scaled = (design.shape[1], goals.shape[1]), design * units.T

    def loss(flat: Floats) -> tuple[float, Floats]:
        steps = flat.reshape(shape)
        logs, u = log_softmax(offsets + scaled @ steps), units * steps
        slopes = scaled.T @ (np.exp(logs) - goals) + units * u
        return float(np.vdot(u, u) / 2 - np.vdot(goals, logs)), slopes.ravel()

    best = minimize(loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"ftol": 1e-8})
    mode = units * best.x.reshape(shape)
    probabilities = softmax(offsets + design @ mode)
    weights = (probabilities * (1 - probabilities)).sum(axis=1) / contrasts
    precision = np.eye(shape[0]) + (design.T * weights) @ design
    return float(-best.fun - contrasts / 2 * np.linalg.slogdet(precision)[1]), mode, precision


def _row_basis(design: Floats) -> Floats:
    """Returns the right singular vectors, from the smaller Gram matrix: labels are few, or codes are."""
    if len(design) >= design.shape[1]:
        return np.asarray(np.linalg.eigh(design.T @ design)[1])
    sizes, axes = np.linalg.eigh(design @ design.T)
    kept = sizes > 1e-10 * sizes[-1]
    return np.asarray(design.T @ (axes[:, kept] / np.sqrt(sizes[kept])))
