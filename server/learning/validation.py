"""Validation across sites, from their views: how sure the consensus may be at a site it has not seen."""

from collections.abc import Sequence

import numpy as np

from fedcwan.common.arrays import Floats, log_softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.consensus import Pool
from fedcwan.server.learning.shares import intercepts_for
from fedcwan.server.learning.views import View

# Simulated rows for each site, and the most sites that are left out in turn.
ROWS = 600
MOST_SITES = 10
SLOPES = np.geomspace(0.1, 1.6, 25)


def calibration_slope(
    views: Sequence[View], dispersions: Floats, weights: Floats, scale: float, n_classes: int
) -> float:
    """Returns the factor on the logits that has the least log loss as each site is left out.

    With one site there is nothing to leave out, and the factor is 1.
    """
    if len(views) < 2:
        return 1.0
    pool, losses = Pool(views[0].design.shape[1], n_classes, scale), np.zeros(len(SLOPES))
    for view, dispersion in zip(views, dispersions, strict=True):
        pool.add(view, 1, dispersion)
    for at in np.argsort(-weights, kind="stable")[:MOST_SITES]:
        pool.add(views[at], -1, dispersions[at])
        losses += weights[at] * _losses(views[at], pool.posterior().mean)
        pool.add(views[at], 1, dispersions[at])
    # A new site follows the partners only so far, so a slope that near to 1 changes nothing.
    slope, following = SLOPES[losses.argmin()], DEFAULTS.posterior.following
    # Privacy noise keeps sites from predicting each other too, and the posterior has allowed for that.
    clarity = 1 - np.average([view.noise_share for view in views], weights=weights)
    return float(np.clip(1, slope * following, slope / following) ** clarity)


def _losses(view: View, coefficients: Floats) -> Floats:
    """Returns the log loss at each slope, on Gaussian rows with the site's class means and covariance."""
    noise, shares = np.sqrt(np.mean(1 / view.counts)), view.counts / view.counts.sum()
    directions = noise * view.predicted(coefficients) / view.strength
    rng = np.random.default_rng(0)
    labels = np.searchsorted(np.cumsum(shares), (np.arange(ROWS) + 0.5) / ROWS)
    logits = (noise * view.means.T[labels] + rng.standard_normal((ROWS, len(directions)))) @ directions
    scaled = (slope * logits + intercepts_for(slope * logits, shares) for slope in SLOPES)
    return np.array([-log_softmax(own)[np.arange(ROWS), labels].mean() for own in scaled])
