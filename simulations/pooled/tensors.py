"""A domain's rows on the device, and what the neural methods share in handling them."""

from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from fedcwan.common.arrays import Ints, one_hot
from fedcwan.common.networks import Dense
from fedcwan.simulations.pooled.domains import Domain

_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


class Rows(NamedTuple):
    values: Tensor
    # One-hot labels; all zeros for an unlabelled row.
    known: Tensor

    @classmethod
    def of(cls, domain: Domain, n_classes: int, device: str) -> Self:
        values = torch.tensor(domain.rows, device=device)
        return cls(values, values.new_tensor(one_hot(domain.labels, n_classes)))


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    # The operator that PyTorch's compiler calls. The public way copies every operand into oneDNN's layout.
    return cast(Tensor, torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], ""))


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), gradient = ctx.saved_tensors, gradients[0].contiguous()
        of_rows, of_weight, of_bias = ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if of_rows else None,
            _product(gradient.T, rows).T if of_weight else None,
            gradient.sum(dim=0) if of_bias else None,
        )


class WideDense(Dense):
    """Multiplies with oneDNN, which on AMD processors is twice as fast as PyTorch's usual library."""

    def __call__(self, rows: Tensor) -> Tensor:
        if _HAS_ONEDNN and rows.is_cpu and rows.dtype == torch.float32:
            return cast(Tensor, _OneDnnLinear.apply(rows, self.weight, self.bias))  # type: ignore[no-untyped-call]
        return super().__call__(rows)

    def frozen(self) -> "WideDense":
        return WideDense(*super().frozen())


def cross_entropy(logits: Tensor, known: Tensor) -> Tensor:
    """The mean over the labelled rows."""
    return -(logits.log_softmax(dim=1) * known).sum() / known.sum()


def memberships(known: Tensor, guesses: Tensor) -> Tensor:
    """Each row's label if it has one, and else the guess."""
    return known + guesses * (1 - known.sum(dim=1, keepdim=True))


def hard_labels(scores: Tensor) -> Tensor:
    return torch.zeros_like(scores).scatter_(1, scores.argmax(dim=1, keepdim=True), 1.0)


def best_classes(scores: Tensor) -> Ints:
    return np.asarray(scores.argmax(dim=1).cpu())
