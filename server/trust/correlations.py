"""Whether columns of one name mean the same: if so, they are correlated alike. This needs no label."""

import re
from collections.abc import Sequence

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.views import Moments, SharedCodes

VETTING = DEFAULTS.vetting
PERMUTATIONS = 40
_NUMBERED = re.compile(
    r"([a-z]|col|column|var|feat|feature|attr|field|dim|pc|unnamed)\W*_?\d+", re.IGNORECASE
)


def are_numbered(names: Sequence[str]) -> bool:
    """Returns whether most names are like "f3", which two sites may well share by accident."""
    return 2 * sum(bool(_NUMBERED.fullmatch(name)) for name in names) > len(names)


def unrelated_factor(shared: SharedCodes, moments: Moments) -> float:
    """Returns the log Bayes factor for names given at random, against names that mean the same.

    The statistic is Mantel's: the inner product of the site's correlations with the target's. Its spread
    under random names comes from permuting the columns.
    """
    moments = moments.on_codes(shared.is_value[moments.places])
    count, rng = len(moments.places), np.random.default_rng(0)
    if len(np.unique(shared.columns[moments.places])) < 3:
        return 0.0
    orders = [np.arange(count), *(rng.permutation(count) for _ in range(PERMUTATIONS))]
    if shared.axes is None:
        theirs, ours, pairs = _correlations(shared, moments)
        theirs = (theirs - theirs[pairs].mean()) * pairs
        ours = (ours - ours[pairs].mean()) * pairs
        products = np.array([np.vdot(theirs[order][:, order], ours) for order in orders])
        squares = np.square(theirs).sum() - (
            0 if moments.within is None else _errors(shared, moments) @ pairs.sum(axis=1)
        )
    else:
        between, axes = _shrunk_between(shared, moments), shared.axes[moments.places]
        sizes = np.diag(shared.covariance)
        between = between.astype(axes.dtype)
        products = np.array([np.square(between[:, order] @ axes).sum(axis=0) @ sizes for order in orders])
        squares = np.square(between @ between.T).sum() - np.square(np.square(between).sum(axis=0)).sum()
    spread = products[1:].std() + 1e-9
    expected = max(squares, 0) / spread
    # Agreement beyond what the site's own figures imply says no more.
    seen = min((products[0] - products[1:].mean()) / spread, expected)
    centre = expected * VETTING.correlation_slope
    width = np.hypot(1, centre * VETTING.correlation_spread)
    return float((((seen - centre) / width) ** 2 - seen**2) / 2 + np.log(width))


def reversed_factors(shared: SharedCodes, moments: Moments, others: Floats) -> tuple[Ints, Floats]:
    """Returns the site's shared columns, and for each the log Bayes factor for its running the other way.

    The slope of the target's correlations of a column on the site's is near 1, or near -1 if it is reversed.
    So is that of the `others`' class means, by the study's classes and the target's codes, on the site's. But
    swapped classes reverse those too, so they only tip the balance.
    """
    moments = moments.on_codes(shared.is_value[moments.places])
    theirs, ours, pairs = _correlations(shared, moments)
    columns, members, sizes = np.unique(
        shared.columns[moments.places], return_inverse=True, return_counts=True
    )
    products, squares = (
        np.bincount(members, (theirs * other * pairs).sum(axis=1)) for other in (ours, theirs)
    )
    errors = np.bincount(members, _errors(shared, moments)) / sizes
    noise = errors + 1 / len(shared.values) + VETTING.correlation_noise**2
    # A column's last category only repeats what the others say.
    noise = noise * sizes / np.maximum(sizes - 1, 1) * (len(members) / len(columns))
    precisions = squares / (noise + VETTING.correlation_spread**2 * squares)
    factors = -2 * precisions * np.clip(products / np.maximum(squares, 1e-12), -1, 1)
    contrasts = moments.means - moments.means.mean(axis=0)
    agreements = np.bincount(
        members, (contrasts * others[np.ix_(moments.classes, moments.places)]).sum(axis=0)
    )
    limit = np.log(VETTING.decisive_odds)
    privacy = 0 if moments.sum_noise is None else moments.sum_noise.max() * np.mean(moments.counts**-2)
    variance = np.mean(1 / moments.counts) + privacy + VETTING.correlation_noise**2
    return columns, factors - np.clip(agreements / variance, -limit, limit)


def _errors(shared: SharedCodes, moments: Moments) -> Floats:
    """Returns the mean variance of each code's correlations at the site, from sampling and privacy noise."""
    precisions = 1 / shared.variances[moments.places]
    return np.asarray(1 / moments.counts.sum() + moments.within_noise * precisions * precisions.mean())


def _correlations(shared: SharedCodes, moments: Moments) -> tuple[Floats, Floats, Flags]:
    """Returns the site's correlations, the target's, and the pairs of different columns.

    Without a covariance, the site's are only those that its classes cause.
    """
    ours = shared.covariance[np.ix_(moments.places, moments.places)]
    if moments.within is None:
        between = _shrunk_between(shared, moments)
        theirs, variances = between.T @ between, np.diag(ours)
    else:
        theirs = moments.within + moments.between.T @ moments.between
        # Noise could bring a variance near 0, and blow its correlations up.
        variances = np.diag(ours if moments.within_noise else theirs).clip(1e-9)
    columns = shared.columns[moments.places]
    return (
        theirs / np.sqrt(np.outer(variances, variances)),
        ours / np.sqrt(np.outer(np.diag(ours), np.diag(ours))),
        columns[:, None] != columns,
    )


def _shrunk_between(shared: SharedCodes, moments: Moments) -> Floats:
    noise = shared.variances[moments.places].sum() * (len(moments.classes) - 1) / moments.counts.sum()
    between = moments.between
    seen = np.square(between).sum() + 1e-12
    # Only what the privacy noise surely did not cause.
    privacy = moments.between_noise
    spread = np.sqrt(2 * privacy @ privacy / len(between[1:]))
    real = max(seen - privacy.sum() - VETTING.significant_score * spread, 1e-12)
    # Privacy noise also turns the means, so they are drawn in to what is expected of them.
    return np.asarray(between * np.sqrt(max(1 - noise / real, 0)) * real / seen)
