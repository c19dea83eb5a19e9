"""CWAN's networks. The `federated` and `cwan` methods differ only in the widths that they ask for."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from fedcwan.common.arrays import Floats
from fedcwan.common.defaults import LEAK


@contextmanager
def one_thread() -> Iterator[None]:
    """For small networks. PyTorch's threads gain nothing on them, and fight NumPy's for the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def generator_from(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**63)))


class Dense(NamedTuple):
    weight: Tensor
    bias: Tensor

    @classmethod
    def drawn(cls, inputs: int, outputs: int, generator: torch.Generator, device: str = "cpu") -> Self:
        """The paper's start: a normal with sd 0.01, cut at two sd. Drawn on the CPU on every device."""
        weight, bias = (
            torch.nn.init.trunc_normal_(torch.empty(shape), 0.0, 0.01, -0.02, 0.02, generator)
            for shape in ((inputs, outputs), (outputs,))
        )
        return cls(weight.to(device).requires_grad_(), bias.to(device).requires_grad_())

    @classmethod
    def of(cls, weight: Floats, bias: Floats, *, trainable: bool = False, device: str = "cpu") -> Self:
        return cls(*(torch.tensor(part, device=device, requires_grad=trainable) for part in (weight, bias)))

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.addmm(self.bias, rows, self.weight)

    def frozen(self) -> "Dense":
        """The same values, with no gradient of their own."""
        return Dense(self.weight.detach(), self.bias.detach())

    def arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.weight.detach().cpu().numpy()), np.array(self.bias.detach().cpu().numpy())


class Transformer(NamedTuple):
    """Maps one site's rows to unit-length embeddings."""

    first: Dense
    second: Dense

    def __call__(self, rows: Tensor) -> Tensor:
        hidden = functional.leaky_relu(self.first(rows), LEAK)
        raw = functional.leaky_relu(self.second(hidden), LEAK)
        return raw * raw.square().sum(dim=1, keepdim=True).clamp_min(1e-12).rsqrt()


class Discriminator(NamedTuple):
    hidden: Dense
    output: Dense

    def __call__(self, embeddings: Tensor) -> Tensor:
        return self.output(self.hidden(embeddings).relu())

    def frozen(self) -> "Discriminator":
        return Discriminator(self.hidden.frozen(), self.output.frozen())


class Adam:
    """PyTorch's fused Adam. Its optimiser class would first import the compiler, which takes seconds."""

    def __init__(self, layers: Iterable[Dense], rate: float) -> None:
        self._parameters = [parameter for layer in layers for parameter in layer]
        self._rate = rate
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [torch.zeros((), device=parameter.device) for parameter in self._parameters]

    def descend(self, loss: Tensor) -> None:
        # The fused kernel pairs entries by their place in memory.
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters)]
        with torch.no_grad():
            adam(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
