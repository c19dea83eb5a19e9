"""What a private site's noise means for the classes that it can be said to have."""

import numpy as np

from fedcwan.common.arrays import Flags, Floats
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import AnySummary, NoisySummary


def shows_rows(summary: NoisySummary) -> bool:
    """Returns whether its count is more than noise. If not, its sums would pass for a larger site's."""
    noise = summary.count_noise * np.sqrt(len(summary.row_counts))
    return bool(summary.row_counts.sum() > DEFAULTS.vetting.significant_score * noise)


def shown_classes(summary: AnySummary) -> Flags:
    """Returns which of its classes the site surely has. It is taken to have the two largest."""
    counts = summary.row_counts
    if not isinstance(summary, NoisySummary):
        return np.ones(len(counts), dtype=bool)
    least = DEFAULTS.privacy.count_score * summary.count_noise
    return np.asarray(counts >= min(least, np.sort(counts)[-2:][0]))


def telling_classes(counts: Floats, noise: float) -> Flags:
    """Returns the classes that together tell most, where a sum of a code has noise of this variance.

    A view gives its classes one error, so a small class's noise would drown what the others show.
    """
    ordered, sizes = np.sort(counts)[::-1], np.arange(1, len(counts) + 1)
    errors = np.cumsum(noise / ordered**2) / sizes + np.mean(1 / counts) + DEFAULTS.privacy.site_error
    return np.asarray(counts >= ordered[((sizes - 1) / errors).argmax()])
