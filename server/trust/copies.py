"""Finds partners that hold the same rows: their class means are closer than two samples' can be."""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtr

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
    # Satterthwaite's degrees of freedom, for correlated codes.
    values = shared.values[:500, places[:500]]
    values = values / (values.std(axis=0) + 1e-12)
    degrees = (len(first.classes) - 1) * np.square(values).sum() ** 2 / np.square(values.T @ values).sum()
    return bool(chdtr(degrees, degrees * ratio) < VETTING.copy_chance)


def _within_variances(shared: SharedCodes, moments: Moments) -> np.ndarray:
    if moments.within is not None:
        return np.diag(moments.within).clip(1e-9)
    return np.asarray((shared.variances[moments.places] - np.square(moments.between).sum(axis=0)).clip(1e-9))
