"""One trial of one method. Every saved trial depends on this file, so it holds nothing else."""

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Ints
from fedcwan.common.errors import InputError
from fedcwan.simulations.pooled.domains import Domains, Method


def accuracy(predictions: Ints, truth: Ints) -> float:
    """In per cent, on the rows that are scored."""
    return 100 * float((predictions == truth)[truth != UNLABELLED].mean())


def score(method: Method, data: Domains, truth: Ints, seed: int, device: str) -> dict[str, float]:
    predictions = np.asarray(method.fit_predict(data, seed=seed, device=device))
    if predictions.shape != truth.shape:
        raise InputError(
            f"{type(method).__name__}.fit_predict gave the shape {predictions.shape}. "
            f"It must give one class index for each of the target's {len(truth)} rows."
        )
    return {"accuracy": accuracy(predictions, truth)}
