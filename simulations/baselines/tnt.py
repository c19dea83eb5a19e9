"""TNT, transfer neural trees (Chen, Hsu, Tsai, Wang and Chen 2016). It takes one source."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fedcwan.common.arrays import Ints
from fedcwan.common.networks import Dense
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.loop import descend
from fedcwan.simulations.pooled.tensors import Rows, best_classes

WIDTH = 100
TREES = 20
DEPTH = 7
COORDINATES_PER_TREE = 20
BATCHES = 5


class Forest:
    """Soft decision trees. Tensors run over trees, then rows, then splits, leaves or classes."""

    def __init__(self, n_classes: int, uniform: Callable[..., Tensor]) -> None:
        orders = uniform(TREES * COORDINATES_PER_TREE // WIDTH, WIDTH).argsort(dim=1)
        self._coordinates = orders.reshape(TREES, COORDINATES_PER_TREE)
        self.splits = uniform(TREES, COORDINATES_PER_TREE + 1, 2**DEPTH - 1)
        self.leaves = self.splits.new_full((TREES, 2**DEPTH, n_classes), 1 / n_classes)

    def reach(self, embeddings: Tensor) -> Tensor:
        """The chance that a row arrives at each leaf."""
        seen = embeddings[:, self._coordinates].transpose(0, 1)
        left = torch.sigmoid(5 * (seen @ self.splits[:, :-1] + self.splits[:, -1:])).clamp(1e-6, 1 - 1e-6)
        chances = torch.ones_like(left[..., :1])
        for level in torch.split(left, [2**depth for depth in range(DEPTH)], dim=2):
            chances = torch.cat([chances * level, chances * (1 - level)], dim=2)
        return chances

    def votes(self, embeddings: Tensor) -> Tensor:
        return self.reach(embeddings) @ self.leaves

    def loss(self, embeddings: Tensor, known: Tensor) -> Tensor:
        return -(self.votes(embeddings) * known).sum(dim=2).log().mean(dim=1).sum()

    def estimate_leaves(self, embeddings: Tensor, known: Tensor) -> Tensor:
        reach = self.reach(embeddings)
        counts = 0.001 + self.leaves * (reach.mT @ (known / (reach @ self.leaves)))
        return counts / counts.sum(dim=2, keepdim=True)


@dataclass(frozen=True)
class Tnt:
    learning_rate: float = 0.005
    source_epochs: int = 50
    target_rounds: int = 100

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        generator = torch.Generator().manual_seed(seed)

        def uniform(*shape: int) -> Tensor:
            return (torch.rand(shape, generator=generator) - 0.5).to(device).requires_grad_()

        source, target = (Rows.of(domain, data.n_classes, device) for domain in data.all)
        source_map, target_map = (
            Dense(uniform(rows.values.shape[1], WIDTH), torch.zeros(WIDTH, device=device, requires_grad=True))
            for rows in (source, target)
        )
        forest = Forest(data.n_classes, uniform)
        self._fit_source(forest, source_map, source, generator)
        labelled = Rows(*(part[target.known.any(dim=1)] for part in target))
        optimiser = self._optimiser(*target_map)
        for _ in range(self.target_rounds):
            descend(optimiser, forest.loss(target_map(labelled.values).tanh(), labelled.known))
            chances = forest.votes(target_map(target.values).tanh()).mean(dim=0)
            descend(optimiser, -(chances.square() / chances.mean(dim=0).detach()).sum(dim=1).mean())
        return best_classes(forest.votes(target_map(target.values).tanh()).mean(dim=0))

    def _fit_source(self, forest: Forest, layer: Dense, source: Rows, generator: torch.Generator) -> None:
        optimiser = self._optimiser(*layer, forest.splits)
        estimates = forest.leaves.repeat(BATCHES, 1, 1, 1)
        for _ in range(self.source_epochs):
            order = torch.randperm(len(source.values), generator=generator).to(source.values.device)
            for position, batch in enumerate(order.chunk(BATCHES)):
                rows, known = source.values[batch], source.known[batch]
                descend(optimiser, forest.loss(layer(rows).tanh(), known))
                with torch.no_grad():
                    estimates[position] = forest.estimate_leaves(layer(rows).tanh(), known)
                forest.leaves = estimates.mean(dim=0)
            with torch.no_grad():
                chosen = forest.votes(layer(source.values).tanh()).mean(dim=0).argmax(dim=1, keepdim=True)
            if source.known.gather(1, chosen).mean() >= 0.99:
                return

    def _optimiser(self, *parameters: Tensor) -> torch.optim.Optimizer:
        return torch.optim.RMSprop(parameters, lr=self.learning_rate, alpha=0.9, eps=1e-8)
