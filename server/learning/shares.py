"""How common the classes are at the target."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from fedcwan.common.arrays import Flags, Floats, Ints, log_softmax
from fedcwan.common.defaults import DEFAULTS

# The share of a class that is not predicted.
ABSENT = 1e-9


def partners_shares(
    sites: Sequence[tuple[Ints, Floats, float]], n_classes: int, noises: Sequence[float] = ()
) -> Floats:
    """Returns the weighted geometric mean of the class shares of sites given as (classes, counts, weight).

    A class's share comes from the sites that have it. `noises` are those of each site's counts.
    """
    logs, weights, errors = np.zeros((3, len(sites), n_classes))
    for at, (classes, counts, weight) in enumerate(sites):
        logs[at, classes], weights[at, classes] = np.log(counts / counts.sum()), weight
        errors[at, classes] = np.minimum(noises[at] / counts, 1) ** 2 if noises else 0
    if not (totals := weights.sum(axis=0)).any():
        return np.full(n_classes, 1 / n_classes)
    means = (weights * logs).sum(axis=0) / np.maximum(totals, 1e-300)
    # Where sites' shares differ much, a new site's expected shares are nearer to even ones (MacKay 1992).
    variance = (weights * (logs - means) ** 2).sum() / weights.sum() * len(sites) / max(len(sites) - 1, 1)
    # They also differ from even ones only as far as privacy noise does not explain (James and Stein).
    noise = ((weights**2 * errors).sum(axis=0) / np.maximum(totals**2, 1e-300))[totals > 0].mean()
    means *= max(1 - noise / (means[totals > 0].var(ddof=(totals > 0).sum() > 1) + 1e-12), 0)
    shares = (totals > 0) * np.exp(means / np.sqrt(1 + np.pi / 2 * variance))
    return np.asarray(shares / shares.sum())


def among(shares: Floats, classes: Flags) -> Floats:
    """Returns the shares with only `classes` left. One that no partner has is as rare as their rarest."""
    shares = np.where(classes, np.maximum(shares, shares[shares > 0].min()), 0)
    return np.asarray(np.maximum(shares / shares.sum(), ABSENT))


def with_given(shares: Floats, given: Floats) -> Floats:
    """Returns `given`, with the rest divided as in `shares` among the classes for which it is NaN."""
    rest = np.where(np.isnan(given), shares, 0)
    return np.where(np.isnan(given), rest * (1 - np.nansum(given)) / max(rest.sum(), 1e-300), given).clip(
        ABSENT
    )


def are_picked_by_class(counts: Ints, rows: int) -> bool:
    """Returns whether the labels say nothing of the shares among `rows`: they are few, and evenly spread."""
    at_most = np.count_nonzero(counts == counts.max())
    return bool(0 < 2 * counts.sum() <= rows and at_most >= max(2, 0.75 * np.count_nonzero(counts)))


def are_known_cases(counts: Ints, shares: Floats) -> bool:
    """Returns whether the labels are all of one class, and too many of it to have been drawn at random."""
    if np.count_nonzero(counts) != 1:
        return False
    steps, weights = np.polynomial.hermite_e.hermegauss(15)
    odds = logit(shares[counts.argmax()]) + np.sqrt(2 * DEFAULTS.posterior.intercept_variance) * steps
    return bool(np.average(expit(odds) ** counts.sum(), weights=weights) < DEFAULTS.vetting.fault_probability)


def intercepts_for(logits: Floats, shares: Floats) -> Floats:
    """Returns what to add to the logits for the rows' mean probabilities to be `shares`."""
    units = 1 / np.sqrt(shares)

    def loss(steps: Floats) -> tuple[float, Floats]:
        logs = log_softmax(logits + units * steps)
        return -float(logs.mean(axis=0) @ shares), units * (np.exp(logs).mean(axis=0) - shares)

    start = np.log(shares) - logits.mean(axis=0)
    options = {"gtol": 1e-4, "ftol": 0}
    return np.asarray(units * minimize(loss, start / units, jac=True, method="L-BFGS-B", options=options).x)
