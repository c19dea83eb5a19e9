"""DAMA, linear manifold alignment (Wang and Mahadevan 2011). We found no code, so the settings are ours."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph
from sklearn.svm import SVC

from fedcwan.common.arrays import UNLABELLED, Floats, Ints, one_hot
from fedcwan.simulations.pooled.domains import Domains


@dataclass(frozen=True)
class Dama:
    components: int = 100
    neighbours: int = 10
    label_strength: float = 1.0
    width: int = 100

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        embeddings = self.embed(data, seed=seed, device=device)
        labels = np.concatenate([domain.labels for domain in data.all])
        known = labels != UNLABELLED
        classifier = SVC(kernel="linear", C=1).fit(np.vstack(embeddings)[known], labels[known])
        return np.asarray(classifier.predict(embeddings[-1]))

    def embed(self, data: Domains, *, seed: int, device: str) -> list[Floats]:
        reduced = [
            PCA(min(self.components, *rows.shape), random_state=seed).fit_transform(rows).astype(np.float64)
            for _, rows, _ in data.all
        ]
        stacked = linalg.block_diag(*reduced)
        graph = sparse.block_diag(
            [kneighbors_graph(rows, min(self.neighbours, len(rows) - 1)) for rows in reduced]
        )
        graph = graph.maximum(graph.T)
        geometry = stacked.T @ (sparse.csgraph.laplacian(graph) @ stacked) / graph.sum()

        members = one_hot(np.concatenate([domain.labels for domain in data.all]), data.n_classes)
        same, same_pairs = _pair_scatter(stacked, members)
        every, all_pairs = _pair_scatter(stacked, members.sum(axis=1, keepdims=True))
        different = (every - same) / (all_pairs - same_pairs)

        close = geometry + self.label_strength * same / max(same_pairs, 1)
        close += 1e-6 * close.diagonal().mean() * np.eye(len(close))
        projected = stacked @ linalg.eigh(different, close)[1][:, -self.width :]
        return np.split(projected, np.cumsum([len(rows) for rows in reduced])[:-1])


def _pair_scatter(rows: Floats, groups: Floats) -> tuple[Floats, float]:
    """Z' L Z for the graph that joins all rows within each group, and the graph's total weight."""
    sizes, sums = groups.sum(axis=0, dtype=np.float64), groups.T @ rows
    return (rows.T * (groups @ sizes)) @ rows - sums.T @ sums, float(sizes @ (sizes - 1))
