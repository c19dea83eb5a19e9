"""Pools the sites' views of the bridge into logits that the linear codes miss, as far as sites agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fedcwan.common.arrays import Floats, log_softmax, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.consensus import precisions
from fedcwan.server.learning.shares import ABSENT, intercepts_for
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.units import TargetUnits, UnitView, marginal_likelihood

BRIDGE = DEFAULTS.bridge
ITERATIONS = 8
# The log Bayes factor from which effects beyond the linear codes are believed.
BELIEVED = -np.log(BRIDGE.probability)


class UnitPool:
    def __init__(self, views: Sequence[UnitView], n_classes: int) -> None:
        self._views, self._n_classes = views, n_classes
        # Sites differ in proportion to the usual effect, so one that claims none is no surer than the others.
        self._usual = float(np.median([own.scale for own in views]))
        width = views[0].view.design.shape[1]
        self._precision, self._shift = np.zeros((width, width)), np.zeros((width, n_classes))
        for precision, shift in map(self._part, views):
            self._precision += precision
            self._shift += shift
        gains, axes = np.linalg.eigh(self._precision)
        kept = gains > 1e-9 * gains[-1]
        means = (axes[:, kept] / np.sqrt(gains[kept])).T @ self._shift
        self._scale, self.odds = marginal_likelihood(gains[kept], means, n_classes - 1)

    def _part(self, own: UnitView) -> tuple[Floats, Floats]:
        view = own.view
        weighted = view.design.T * precisions(view, max(own.scale, self._usual))
        shift = np.zeros((len(weighted), self._n_classes))
        shift[:, view.classes] = weighted @ view.means
        return weighted @ view.design * (view.contrasts / (self._n_classes - 1)), shift

    @cached_property
    def agreements(self) -> Floats:
        """With each site left out in turn: what the others expect of it, and how much of that it shows.

        Both are in units of its sampling variance, with shape (2, sites).
        """
        found = np.zeros((2, len(self._views)))
        whole = self._precision + np.eye(len(self._shift)) / self._scale
        for at, (precision, shift) in enumerate(map(self._part, self._views)):
            others = np.linalg.solve(whole - precision, self._shift - shift)
            found[:, at] = np.vdot(others, precision @ others), np.vdot(others, shift)
        return found

    @property
    def slope(self) -> float:
        """How far a new site is expected to follow, from 0 to 1."""
        expected, shown = self.agreements.sum(axis=1)
        prior = BRIDGE.slope_precision
        return float(np.clip((shown + prior * BRIDGE.first_slope) / (expected + prior), 0, 1))

    @cached_property
    def coefficients(self) -> tuple[Floats, Floats]:
        """Those of all units, and each unit's squared z-score.

        Each unit has a prior variance of its own (MacKay 1994), drawn a little towards the common one.
        """
        variances = np.full(len(self._shift), self._scale)
        for _ in range(ITERATIONS):
            covariance = np.linalg.inv(self._precision + np.diag(1 / variances))
            mean, determined = covariance @ self._shift, 1 - np.diag(covariance) / variances
            squares = np.square(mean).sum(axis=1) / (self._n_classes - 1)
            common = squares.sum() / max(determined.sum(), 1e-9)
            variances = (squares + BRIDGE.degrees * common) / (determined + BRIDGE.degrees) + 1e-9
        return mean, squares / np.diag(covariance)

    @property
    def regression(self) -> Floats:
        """Of all units on the linear ones, averaged by what each site tells of that unit."""
        weights = np.array([np.diag(self._part(own)[0]) for own in self._views])
        total = sum(own.regression * weight for own, weight in zip(self._views, weights, strict=True))
        return np.asarray(total / np.maximum(weights.sum(axis=0), 1e-12))


class Lift(NamedTuple):
    """What the bridge adds to the logits: `units.values @ on_units + codes @ on_codes`."""

    units: TargetUnits
    on_units: Floats
    on_codes: Floats
    # The factor on the consensus's own logits that goes with it.
    factor: float

    def scaled(self, by: float) -> "Lift":
        return self._replace(on_units=by * self.on_units, on_codes=by * self.on_codes)

    def __call__(self, codes: Floats) -> Floats:
        return np.asarray(self.units.values @ self.on_units + codes @ self.on_codes)


@dataclass(frozen=True)
class Effects:
    """Each class's least-squares coefficients on the units, over its share."""

    units: TargetUnits
    coefficients: Floats
    # The log odds that there are any, and how far a new site is expected to follow them.
    odds: float
    slope: float

    @classmethod
    def of(cls, units: TargetUnits, pool: UnitPool, odds: float, slope: float) -> "Effects":
        # Effects that only just pass owe much to chance, so they start from nothing.
        coefficients = pool.coefficients[0] * (slope * (1 - BELIEVED / odds) / units.size)
        coefficients[units.is_linear] = -pool.regression @ coefficients
        return cls(units, coefficients, odds, slope)

    def lift(self, target: Target, linear: Floats, shares: Floats) -> Lift:
        """Returns the logistic model nearest to the `linear` logits' probabilities plus these effects.

        Least squares would also fit the logistic curve itself, so that part is taken out first.
        """
        assert target.coding is not None
        codes, is_shared = target.codes, np.isin(target.coding.code_columns, self.units.ranks.columns)
        on_codes, effects = np.zeros((codes.shape[1], len(shares))), self.units.values @ self.coefficients
        on_codes[is_shared] = -_beyond_chance(codes[:, is_shared], effects)
        effects = effects + codes @ on_codes
        intercepts = intercepts_for(linear, shares)
        plain = softmax(linear + intercepts)
        known = np.hstack([codes[:, is_shared], plain - plain.mean(axis=0)])
        added = effects - known @ _beyond_chance(known, effects)
        goals = (shares > ABSENT) * (plain + shares * (added - (added @ shares)[:, None])).clip(0)
        goals /= goals.sum(axis=1, keepdims=True)
        parts = np.array([linear, effects])

        def loss(steps: Floats) -> tuple[float, Floats]:
            logs = log_softmax(np.tensordot(1 + steps[:2], parts, 1) + intercepts + steps[2:])
            errors = np.exp(logs) - goals
            slopes = np.append(np.tensordot(parts, errors, 2), errors.sum(axis=0))
            return float(steps @ steps / 2 - np.vdot(goals, logs)), slopes + steps

        best = minimize(loss, np.zeros(2 + len(shares)), jac=True, method="L-BFGS-B")
        factor, size = (1 + best.x[:2]).clip(0)
        return Lift(self.units, size * self.coefficients, size * on_codes, float(factor))


def _beyond_chance(design: Floats, goals: Floats) -> Floats:
    """Returns least-squares coefficients, shrunk by what so many columns explain anyway (James and Stein)."""
    solution, _, rank, _ = np.linalg.lstsq(design, goals, rcond=1e-2)
    explained = np.square(design @ solution).sum()
    chance = (np.square(goals).sum() - explained) * rank / max(len(design) - rank - 1, 1)
    return np.asarray(solution * max(1 - chance / (explained + 1e-12), 0) * (len(design) > rank + 1))
