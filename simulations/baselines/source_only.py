"""With the same columns everywhere: logistic regression at each source, applied to the target as it is."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from fedcwan.common.arrays import Ints
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.same_columns import pool_alike


@dataclass(frozen=True)
class SourceAverage:
    """Averages the sources' class probabilities."""

    cost: float = 100.0

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        data = pool_alike(data.problem)[0]
        total = np.zeros((len(data.target.rows), data.n_classes))
        for _, rows, labels in data.sources:
            model = LogisticRegression(C=self.cost, max_iter=1000).fit(rows, labels)
            total[:, model.classes_] += model.predict_proba(data.target.rows)
        return np.asarray(total.argmax(axis=1))
