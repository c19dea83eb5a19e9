"""The part of the embedding that comes from the shared columns: their codes and the bridge's units.

It is projected on the directions in which the target's class means differ, and scaled so that those have a
mean square of 1. A source of noise then lies at the centre, and a swapped one at the wrong class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedcwan.common.arrays import Floats, Ints, unit_rows
from fedcwan.server.learning.views import Moments


class Embedded(NamedTuple):
    """A source's class means, with its own layer's part first."""

    classes: Ints
    means: Floats
    spreads: Floats


class SharedEmbedding:
    def __init__(self, parts: Sequence[Floats], soft_labels: Floats) -> None:
        """`parts` hold the target's centred rows: its codes, and its units if there is a bridge."""
        self._shares = soft_labels.mean(axis=0) + 1e-9
        self._scales = [1 / (part.std(axis=0) + 0.1 * part.std() + 1e-12) for part in parts]
        memberships = soft_labels / (len(soft_labels) * self._shares)
        self._means = [memberships.T @ part * scale for part, scale in zip(parts, self._scales, strict=True)]
        means, projection = _projection(np.hstack(self._means), self._shares)
        # Classes by classes, and rows by classes.
        self.class_means: Floats = means @ projection
        rows = np.hstack(parts) @ (np.concatenate(self._scales)[:, None] * projection)
        self.rows: Floats = unit_rows(rows)

    def of(self, moments: Sequence[Moments | None], classes: Ints) -> Floats:
        """Returns a site's means for its `classes`, from its moments on each part.

        It is compared with the target on what it reports, and lies at the target's means where it has none.
        """
        found = [(own, at) for at, own in enumerate(moments) if own is not None]
        # A class that is too small for the bridge is still in the summary.
        found = [(own, at) for own, at in found if len(own.classes) == len(found[0][0].classes)]
        placed = self.class_means.copy()
        if found:
            known = found[0][0].classes
            shares = self._shares[known] / self._shares[known].sum()
            ours = np.hstack([self._means[at][np.ix_(known, own.places)] for own, at in found])
            theirs = np.hstack([own.means * self._scales[at][own.places] for own, at in found])
            ours, projection = _projection(ours, shares)
            theirs = (theirs - shares @ theirs) @ projection
            # As in the paper, no embedding is longer than 1: classes that stand far apart are no fault.
            theirs /= max(np.sqrt(shares @ np.square(theirs).sum(axis=1)), 1)
            placed[np.ix_(known, known)] += theirs - ours @ projection
        return placed[classes]


def _projection(means: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Returns the centred class means, and the rotation of their span nearest to the classes' axes."""
    means = means - shares @ means
    left, sizes, right = np.linalg.svd(np.sqrt(shares)[:, None] * means, full_matrices=False)
    kept = sizes > 1e-6 * sizes[0] + 1e-12
    return means, right[kept].T @ left[:, kept].T / (np.linalg.norm(sizes) + 1e-12)
