"""Boosted trees as plain arrays, so that a saved model needs no pickle."""

from typing import NamedTuple

import numpy as np

from fedcwan.common.arrays import Floats, Ints


class Forest(NamedTuple):
    # Rounds by outputs: each tree's first node. Two classes have one output, the second class's logit.
    roots: Ints
    # By node. A leaf's children are the leaf itself.
    columns: Ints
    thresholds: Floats
    children: Ints
    values: Floats
    baseline: Floats

    def __call__(self, encoded: Floats) -> Floats:
        """Logits."""
        # The trees were grown on single precision, and a threshold can equal a value.
        cells = encoded.astype(np.float32).ravel()
        starts = np.arange(len(encoded))[:, None] * encoded.shape[1]
        totals = np.zeros((len(encoded), len(self.baseline))) + self.baseline
        for roots in self.roots:
            nodes = np.broadcast_to(roots, totals.shape)
            # Children come after their parents, so this ends.
            while (following := self._step(nodes, cells[starts + self.columns[nodes]])).sum() > nodes.sum():
                nodes = following
            totals += self.values[nodes]
        return totals if totals.shape[1] > 1 else np.pad(totals, ((0, 0), (1, 0)))

    def _step(self, nodes: Ints, values: Floats) -> Ints:
        return np.asarray(self.children.ravel()[2 * nodes + (values > self.thresholds[nodes])])

    def scaled(self, factor: float) -> "Forest":
        return self._replace(values=factor * self.values, baseline=factor * self.baseline)
