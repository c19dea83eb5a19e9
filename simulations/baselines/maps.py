"""What STN, SSAN and DDA share: a map for each domain into one space, where the sources count as one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.errors import InputError
from fedcwan.common.losses import class_means
from fedcwan.common.networks import Dense, Transformer
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.tensors import Rows, WideDense, best_classes

Draw = Callable[[int, int], Dense]


def truncated_normal(seed: int, device: str) -> Draw:
    generator = torch.Generator().manual_seed(seed)
    return lambda inputs, outputs: WideDense.drawn(inputs, outputs, generator, device)


def plain_normal(seed: int, device: str) -> Draw:
    generator = torch.Generator().manual_seed(seed)

    def draw(inputs: int, outputs: int) -> Dense:
        parts = (0.01 * torch.randn(shape, generator=generator) for shape in ((inputs, outputs), (outputs,)))
        return WideDense(*(part.to(device).requires_grad_() for part in parts))

    return draw


def tapered(data: Domains, width: int, draw: Draw) -> list[Transformer]:
    """Each hidden layer is halfway between its domain's width and the common one."""
    sizes = [(domain.rows.shape[1], (domain.rows.shape[1] + width) // 2) for domain in data.all]
    return [Transformer(draw(inputs, hidden), draw(hidden, width)) for inputs, hidden in sizes]


class Pair(NamedTuple):
    """Something of all sources' rows together, and of the target's."""

    source: Tensor
    target: Tensor


class Maps:
    def __init__(self, data: Domains, maps: Sequence[Dense | Transformer], device: str) -> None:
        if not data.sources:
            raise InputError("STN, SSAN and DDA need a source. Add one to the task, or leave them out.")
        self._maps = maps
        self._domains = [Rows.of(domain, data.n_classes, device) for domain in data.all]
        self.known = _pair([domain.known for domain in self._domains])

    def embed(self) -> Pair:
        return _pair(self._each())

    def arrays(self) -> list[Floats]:
        """The embeddings of the sources in order, then of the target."""
        return [rows.detach().cpu().numpy() for rows in self._each()]

    def _each(self) -> list[Tensor]:
        return [to_common(rows.values) for to_common, rows in zip(self._maps, self._domains, strict=True)]


class MappedMethod(ABC):
    @abstractmethod
    def train(self, data: Domains, seed: int, device: str) -> tuple[Maps, Tensor]:
        """The trained maps, and the logits of the target's rows."""

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        return best_classes(self.train(data, seed, device)[1])

    def embed(self, data: Domains, *, seed: int, device: str) -> list[Floats]:
        return self.train(data, seed, device)[0].arrays()


def _pair(by_domain: list[Tensor]) -> Pair:
    return Pair(torch.cat(by_domain[:-1]), by_domain[-1])


def in_both(members: Pair) -> Tensor:
    """Marks the classes that have rows on both sides. Only their means can be compared."""
    return (members.source.sum(dim=0) > 0) & (members.target.sum(dim=0) > 0)


def mean_discrepancy(embeddings: Pair, members: Pair) -> Tensor:
    """The squared distance between the two sides' means, plus that of each class."""
    source, target = map(class_means, embeddings, members)
    overall = embeddings.source.mean(dim=0) - embeddings.target.mean(dim=0)
    return overall.square().sum() + ((source - target).square().sum(dim=1) * in_both(members)).sum()
