"""Your own method on fedcwan's benchmarks, with the same splits as every other.

fedcwan bench office-caltech10 --data DIR --out results --method examples/own_method.py:NearestMean
"""

import numpy as np

from fedcwan.common.arrays import Ints
from fedcwan.simulations.pooled.domains import Domains


class NearestMean:
    """Labels each row by the nearest class mean, and then moves the means to the rows that chose them."""

    passes = 3

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        # Each of data.sources has rows and labels too. The target's label is -1 where it is unknown.
        rows, labels = data.target.rows, data.target.labels
        classes = np.unique(labels[labels >= 0])
        guesses = labels
        for _ in range(self.passes):
            means = np.stack([rows[guesses == label].mean(axis=0) for label in classes])
            nearest = classes[(rows @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)]
            guesses = np.where(labels >= 0, labels, nearest)
        return guesses
