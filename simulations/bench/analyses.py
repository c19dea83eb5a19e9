"""The trials behind figures 5 to 9 of CWAN's paper."""

from typing import Any

import numpy as np

from fedcwan.common.arrays import Floats, Ints
from fedcwan.simulations.bench.scoring import accuracy
from fedcwan.simulations.pooled.cwan_training import Cwan
from fedcwan.simulations.pooled.domains import Domains


def flatten(rows: Floats) -> dict[str, Floats]:
    from sklearn.manifold import TSNE

    tsne = TSNE(perplexity=min(30, len(rows) - 1), init="pca", max_iter=500, random_state=0)
    return {"points": tsne.fit_transform(rows).astype(float).round(2)}


def flatten_embeddings(method: Any, data: Domains, device: str) -> dict[str, Floats]:
    return flatten(np.vstack(method.embed(data, seed=0, device=device)))


def trace(settings: Cwan, data: Domains, truth: Ints, seed: int, device: str) -> dict[str, Any]:
    """Each series runs over the steps, from 0."""
    history = settings.train(data, seed=seed, device=device, keep_predictions=True).history
    return {
        "weights": history.weights,
        "divergences": history.divergences,
        "source_accuracies": 100 * history.source_accuracies,
        "accuracies": [accuracy(predictions, truth) for predictions in history.predictions],
    }
