"""DDA, discriminative distribution alignment (Yao, Zhang, Li and Ye 2020), with the cross-entropy loss."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from fedcwan.common.losses import class_means, weight_penalty
from fedcwan.common.networks import Dense
from fedcwan.simulations.baselines.maps import (
    MappedMethod,
    Maps,
    Pair,
    in_both,
    mean_discrepancy,
    plain_normal,
    tapered,
    truncated_normal,
)
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.loop import adam, descend, repeat
from fedcwan.simulations.pooled.tensors import cross_entropy, hard_labels, memberships

_RUNAWAY = -1e4


@dataclass(frozen=True)
class _Dda(MappedMethod):
    alignment: float = 0.001
    separation: float = 0.002
    weight_penalty: float = 0.001

    def objective(self, embeddings: Pair, classifier: Dense, known: Pair, guesses: Tensor) -> Tensor:
        """All but the weight penalty."""
        members = Pair(known.source, memberships(known.target, guesses))
        errors = sum(
            cross_entropy(classifier(rows), own) for rows, own in zip(embeddings, known, strict=True)
        )
        discrepancy = mean_discrepancy(embeddings, members) / discrepancy_scale(members)
        scatter = torch.stack(list(map(_between_classes, embeddings, members))).sum()
        return errors + self.alignment / 2 * discrepancy - self.separation / 2 * scatter


def discrepancy_scale(members: Pair) -> Tensor:
    """The Frobenius norm of the MMD matrix, from the Gram matrix of its C + 1 factors."""
    compared = in_both(members)
    overall = 1 / len(members.source) + 1 / len(members.target)
    source, target = (1 / side.sum(dim=0).clamp_min(1) for side in members)
    return ((2 * compared.sum() + 1) * overall**2 + ((source + target).square() * compared).sum()).sqrt()


def _between_classes(embeddings: Tensor, members: Tensor) -> Tensor:
    present = members.any(dim=0)[:, None]
    count, means = present.sum(), class_means(embeddings, members)
    return count / (count - 1).clamp_min(1) * ((means - means.sum(dim=0) / count).square() * present).sum()


@dataclass(frozen=True)
class LinearDda(_Dda):
    width: int = 100
    rounds: int = 5
    # The objective can be unbounded below, so this cap is part of the method.
    line_searches: int = 20

    def train(self, data: Domains, seed: int, device: str) -> tuple[Maps, Tensor]:
        # A line search reads every value back, which leaves a GPU waiting.
        draw = plain_normal(seed, "cpu")
        layers = [draw(domain.rows.shape[1], self.width) for domain in data.all]
        classifier = draw(self.width, data.n_classes)
        maps = Maps(data, [layer._replace(bias=torch.zeros(self.width)) for layer in layers], "cpu")
        known = maps.known

        def minimise(loss: Callable[[], Tensor], moved: list[Dense]) -> Tensor:
            optimiser = torch.optim.LBFGS(
                [*(layer.weight for layer in moved), *classifier],
                max_iter=self.line_searches,
                max_eval=10 * self.line_searches,
                history_size=4,
                line_search_fn="strong_wolfe",
            )

            def evaluate() -> Tensor:
                optimiser.zero_grad()
                total = loss() + weight_penalty([*moved, classifier], self.weight_penalty)
                if total < _RUNAWAY:
                    raise OverflowError
                torch.autograd.backward(total)
                return total.detach()

            optimiser.step(evaluate)  # type: ignore[no-untyped-call]
            return classifier(maps.embed().target).detach()

        def aligned(guesses: Tensor) -> Tensor:
            return self.objective(maps.embed(), classifier, known, guesses)

        logits = minimise(lambda: cross_entropy(classifier(maps.embed().target), known.target), layers[-1:])
        # If a line search runs off towards infinity all the same, the last whole round stands.
        with suppress(OverflowError):
            for _ in range(self.rounds):
                logits = minimise(partial(aligned, hard_labels(logits)), layers)
        return maps, logits


@dataclass(frozen=True)
class NeuralDda(_Dda):
    """Its authors published no code: this is the linear form's objective on STN's networks."""

    width: int = 256
    learning_rate: float = 0.001
    steps: int = 300

    def train(self, data: Domains, seed: int, device: str) -> tuple[Maps, Tensor]:
        draw = truncated_normal(seed, device)
        transformers, classifier = tapered(data, self.width, draw), draw(self.width, data.n_classes)
        maps = Maps(data, transformers, device)
        optimiser = adam([*chain(*transformers), classifier], self.learning_rate, self.weight_penalty)

        def step(_: Tensor) -> None:
            embeddings = maps.embed()
            guesses = hard_labels(classifier(embeddings.target).detach())
            descend(optimiser, self.objective(embeddings, classifier, maps.known, guesses))

        repeat(step, self.steps, device)
        return maps, classifier(maps.embed().target)
