"""Finds partners that hold the same rows: their class means are closer than two samples' can be."""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtr

from fedcwan.common.arrays import Floats
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.views import Moments, SharedCodes

VETTING = DEFAULTS.vetting


def find_copies(shared: SharedCodes, sites: Mapping[str, Moments]) -> dict[str, str]:
    """Returns each copy's name with that of the original, which is the one with the most codes."""
    copies: dict[str, str] = {}
    originals: dict[tuple[int, ...], list[str]] = {}
    for name in sorted(sites, key=lambda name: -len(sites[name].places)):
        earlier = originals.setdefault(tuple(sites[name].classes.tolist()), [])
        if twin := next((other for other in earlier if is_copy(shared, sites[name], sites[other])), None):
            copies[name] = twin
        else:
            earlier.append(name)
    return copies


def is_copy(shared: SharedCodes, first: Moments, second: Moments) -> bool:
    """Returns whether the means differ by a small part of their sampling error, beyond chance."""
    places, ours, theirs = np.intersect1d(first.places, second.places, True, return_indices=True)
    if not len(places):
        return False
    differences = first.means[:, ours] - second.means[:, theirs]
    noise = np.outer(1 / first.counts + 1 / second.counts, _within_variances(shared, first)[ours])
    ratio = float(np.mean(differences**2 / noise))
    if ratio > VETTING.copy_distance:
        return False
    codes = shared.independent_codes(places)
    degrees = (len(first.classes) - 1) * codes
    if first.within is not None and second.within is not None:
        # Correlations give many more figures to compare, and so show a copy of part of the rows.
        one = _correlations(first.within[np.ix_(ours, ours)])
        other = _correlations(second.within[np.ix_(theirs, theirs)])
        pairs = shared.columns[places][:, None] < shared.columns[places]
        noise = (1 - one**2) ** 2 * (1 / first.counts.sum() + 1 / second.counts.sum()) + 1e-12
        if (
            pairs.any()
            and (further := float(((one - other) ** 2 / noise)[pairs].mean())) < VETTING.copy_distance
        ):
            more = min(pairs.sum(), codes**2 / 2)
            ratio, degrees = (degrees * ratio + more * further) / (degrees + more), degrees + more
    return bool(chdtr(degrees, degrees * ratio) < VETTING.copy_chance)


def _correlations(covariance: Floats) -> Floats:
    spreads = np.sqrt(np.diag(covariance).clip(1e-9))
    return np.asarray(covariance / np.outer(spreads, spreads))


def _within_variances(shared: SharedCodes, moments: Moments) -> Floats:
    if moments.within is not None:
        return np.diag(moments.within).clip(1e-9)
    return np.asarray((shared.variances[moments.places] - np.square(moments.between).sum(axis=0)).clip(1e-9))
