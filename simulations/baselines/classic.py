"""Baselines that are one scikit-learn estimator."""

from dataclasses import dataclass

import numpy as np
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from fedcwan.common.arrays import Ints
from fedcwan.simulations.pooled.domains import Domains


@dataclass(frozen=True)
class SvmT:
    """A linear SVM on the target's labelled rows."""

    cost: float = 1.0

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        _, rows, labels = data.target
        known = data.target.labelled
        return np.asarray(SVC(kernel="linear", C=self.cost).fit(rows[known], labels[known]).predict(rows))


@dataclass(frozen=True)
class Spreading:
    """Label spreading on the target's rows alone."""

    neighbours: int = 10
    alpha: float = 0.8

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        _, rows, labels = data.target
        model = LabelSpreading(
            "knn", n_neighbors=min(self.neighbours, len(rows)), alpha=self.alpha, max_iter=200
        )
        return np.asarray(model.fit(rows, labels).transduction_)
