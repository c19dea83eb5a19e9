"""CWAN's loss terms and its weight formula (Yao et al. 2021, equations 1 and 5 to 10)."""

from collections.abc import Iterable

import torch
from torch import Tensor

from fedcwan.common.networks import Dense

TARGET_CODE = (1.0, 0.0)
SOURCE_CODE = (0.0, 1.0)


def class_means(embeddings: Tensor, memberships: Tensor) -> Tensor:
    """`memberships` holds a one-hot or soft label for each row. An empty class has the mean 0."""
    return memberships.T @ embeddings / memberships.sum(dim=0).clamp_min(1e-12)[:, None]


def divergences(target_means: Tensor, source_means: Tensor, class_weights: Tensor) -> Tensor:
    """δ of each source. A row of `class_weights` sums to 1, with 0 for a class that the source lacks."""
    return ((source_means - target_means).square().sum(dim=2) * class_weights).sum(dim=1)


def conditional_weights(divergences: Tensor) -> Tensor:
    """The mean of sigmoid(δ) over the other sources. A lone source has no others, and takes its own."""
    squashed = torch.sigmoid(divergences)
    if len(squashed) < 2:
        return squashed
    return (squashed.sum() - squashed) / (len(squashed) - 1)


def code_errors(judgements: Tensor, code: tuple[float, float]) -> Tensor:
    """Each row's squared distance between the discriminator's output and a domain code."""
    return (judgements[:, 0] - code[0]).square() + (judgements[:, 1] - code[1]).square()


def tie(layer: Dense, other: Dense) -> Tensor:
    return (layer.weight - other.weight).abs().sum() + (layer.bias - other.bias).abs().sum()


def weight_penalty(layers: Iterable[Dense], strength: float) -> Tensor:
    return strength / 2 * torch.stack([layer.weight.square().sum() for layer in layers]).sum()
