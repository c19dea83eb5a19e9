"""The evidence in a site's view, in the model that learns from it. Every figure is a natural logarithm."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtrc, logsumexp

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.consensus import Gaussian
from fedcwan.server.learning.views import Moments, SharedCodes, View

MODEL, VETTING = DEFAULTS.posterior, DEFAULTS.vetting


class Swap(NamedTuple):
    # Posterior log odds that classes are swapped.
    odds: float
    # The classes that would be at the wrong place.
    moved: Ints


class Predictive:
    """The density of a view given other sites, under each hypothesis on how far it differs from them."""

    def __init__(self, view: View, others: Gaussian) -> None:
        self._view = view
        expected = view.predicted(others.mean)
        spread = view.design @ others.covariance @ view.design.T
        constants, products, grams = [], [], []
        for probability, following, variance in MODEL.hypotheses:
            own = 1 + variance * (others.scale if following else 1) * view.site_gains
            if following:
                factor = cho_factor(following**2 * spread + np.diag(own), check_finite=False)
                seen, meant = (cho_solve(factor, part) for part in (view.means, following * expected))
                log_size = 2 * np.log(np.diag(factor[0])).sum()
            else:
                seen, meant, log_size = view.means / own[:, None], 0 * expected, np.log(own).sum()
            squares = np.vdot(view.means, seen) + following * np.vdot(expected, meant)
            constants.append(np.log(probability) - (squares + view.contrasts * log_size) / 2)
            products.append(view.means.T @ meant)
            grams.append(following * expected.T @ meant)
        self._constants = np.array(constants)
        # Hypotheses by the site's classes by the others' classes.
        self._products = np.array(products)
        self._expected_products = grams[0]

    def log_density(self, order: Ints | None = None) -> float:
        """`order` gives, for each of the site's classes, the place of the class that it really is."""
        places = np.arange(len(self._view.classes))
        matched = self._products[:, places, places if order is None else order].sum(axis=1)
        return float(logsumexp(self._constants + matched))

    def overdispersion(self, order: Ints) -> float:
        """Returns how many times more than the model allows the classes still miss their places in `order`.

        Where single classes drift, one may come nearer to another's place without fitting there either.
        """
        seen, expected = self._products[0][:, order], self._expected_products[np.ix_(order, order)]
        contrasts, size = self._view.contrasts, np.vdot(expected, expected) + 1e-12
        errors = np.square(seen - expected * np.vdot(seen, expected) / size).sum()
        variance = np.trace(expected) * (contrasts - 1 / contrasts)
        return max(float(errors / variance), 1.0) if variance > 0 else 1.0

    def best_order(self) -> Ints:
        """Returns the classes' likeliest order. Of two, it is always the other one."""
        if self._view.contrasts == 1:
            return np.array([1, 0])
        return np.asarray(linear_sum_assignment(self._products.sum(axis=0), maximize=True)[1])


def signal_odds(view: View, others: Gaussian) -> float:
    """Returns the log Bayes factor for classes that differ, as elsewhere or swapped, against pure noise."""
    predictive = Predictive(view, others)
    order = predictive.best_order()
    signal = np.logaddexp(predictive.log_density(), predictive.log_density(order) + _log_prior(order))
    return float(signal + np.square(view.means).sum() / 2)


def signal_bound(shared: SharedCodes, moments: Moments) -> float:
    """Returns the most that `signal_odds` may claim for a site that sent no covariance.

    The target's stands in for it there, and noise looks like signal wherever the two differ. The plain sum of
    squares between the classes does not depend on it. The bound is Sellke, Bayarri and Berger's (2001).
    """
    if moments.within is not None:
        return np.inf
    contrasts = len(moments.classes) - 1
    sampling = shared.variances[moments.places] * contrasts / moments.counts.sum()
    expected = sampling + moments.between_noise
    ratio = np.mean(np.square(moments.between).sum(axis=0) / expected)
    # Sampling errors are correlated as the codes are, and privacy noise is not.
    correlated = np.mean(sampling / expected) ** 2
    codes = 1 / (correlated / shared.independent_codes(moments.places) + (1 - correlated) / len(expected))
    chance = np.clip(chdtrc(codes * contrasts, codes * contrasts * ratio), 1e-300, 1 / np.e)
    return float(-np.log(-np.e * chance * np.log(chance)))


def swap_odds(view: View, others: Gaussian, shares: Floats | None) -> Swap:
    """`shares` are the other sites' class shares, or None if this site's counts say nothing of shares."""
    predictive = Predictive(view, others)
    order = predictive.best_order()
    odds = (predictive.log_density(order) - predictive.log_density()) / predictive.overdispersion(order)
    odds += _log_prior(order)
    if shares is not None and shares[view.classes].all():
        expected = shares[view.classes]
        odds += share_density(view, expected[order]) - share_density(view, expected)
    return Swap(odds, view.classes[order != np.arange(len(order))])


def share_density(view: View, shares: Floats) -> float:
    """Returns the log density, up to a constant, of a Student's t on the log ratios of counts to shares."""
    counts = view.counts
    errors = np.log(counts / shares)
    variance = MODEL.intercept_variance + np.mean(1 / counts + view.count_noise / counts**2)
    distance, degrees = np.square(errors - errors.mean()).sum() / variance, MODEL.prior_degrees
    return float(-(degrees + len(counts) - 1) / 2 * np.log1p(distance / degrees))


def _log_prior(order: Ints) -> float:
    """A fault's probability is spread over the ways in which that many classes can be moved."""
    moved = int(np.count_nonzero(order != np.arange(len(order))))
    ways = np.log(len(order) - np.arange(moved)).sum() - np.log(max(moved, 1))
    return float(np.log(VETTING.fault_probability) - ways)
