"""CWAN (Yao, Li, Zhang and Ye 2021) on pooled rows, with the paper's ablations as settings."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedcwan.common import losses
from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.networks import Dense, Discriminator, Transformer, one_thread
from fedcwan.common.progress import Progress, silent
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.loop import adam, descend, repeat
from fedcwan.simulations.pooled.tensors import Rows, WideDense, cross_entropy, memberships


class History(NamedTuple):
    """Row i holds the state after i steps, so there is one more row than there were steps."""

    weights: Floats
    divergences: Floats
    source_accuracies: Floats
    # The class of each target row. Empty unless it was asked for.
    predictions: Ints


class Trained(NamedTuple):
    probabilities: Floats
    # The sources in order, then the target.
    embeddings: list[Floats]
    # Weight and bias of the target's two layers and of the classifier.
    layers: list[tuple[Floats, Floats]]
    history: History


@dataclass(frozen=True)
class Cwan:
    """The defaults are the paper's."""

    adversarial_strength: float = 0.03
    weight_penalty: float = 0.004
    hidden_width: int = 512
    embedding_width: int = 256
    discriminator_width: int = 128
    learning_rate: float = 0.004
    discriminator_rate: float = 0.001
    steps: int = 500
    # How the sources' second layers are held to the target's.
    tie: Literal["l1", "l2", "none", "shared"] = "l1"
    # False gives every source the weight 1.
    weighted: bool = True

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        return np.asarray(self.train(data, seed=seed, device=device).probabilities.argmax(axis=1))

    def embed(self, data: Domains, *, seed: int, device: str) -> list[Floats]:
        return self.train(data, seed=seed, device=device).embeddings

    def train(
        self,
        data: Domains,
        *,
        seed: int,
        device: str = "cpu",
        progress: Progress = silent,
        keep_predictions: bool = False,
    ) -> Trained:
        network = Network(self, data, seed, device)
        learner = adam(network.layers, self.learning_rate, self.weight_penalty)
        judge = adam(network.discriminator, self.discriminator_rate)
        by_source = torch.zeros(self.steps + 1, 3, len(data.sources), device=device)
        tracked = len(data.target.rows) if keep_predictions else 0
        predictions = torch.zeros(self.steps + 1, tracked, dtype=torch.long, device=device)
        started = False

        def record(number: Tensor, state: State) -> None:
            summary = torch.stack([state.weights, state.divergences, network.source_accuracies(state)])
            by_source.index_copy_(0, number, summary.detach()[None])
            predictions.index_copy_(0, number, state.logits[-1][:tracked].argmax(dim=1)[None])

        def step(number: Tensor) -> None:
            # The paper follows each update with a new forward pass for the discriminator. The next step's
            # pass has the same values, so the discriminator takes its turn here, before it is next used.
            nonlocal started
            state = network.forward()
            if started and self.adversarial_strength:
                descend(judge, network.discriminator_loss(state))
            started = True
            record(number, state)
            descend(learner, network.objective(state))

        repeat(step, self.steps, device, progress, "Training CWAN")
        with torch.no_grad():
            last = network.forward()
            record(torch.tensor([self.steps], device=device), last)
        weights, divergences, accuracies = by_source.cpu().numpy().swapaxes(0, 1)
        return Trained(
            last.logits[-1].softmax(dim=1).cpu().numpy(),
            [embeddings.cpu().numpy() for embeddings in last.embeddings],
            network.target_layers(),
            History(weights, divergences, accuracies, predictions.cpu().numpy()),
        )


class State(NamedTuple):
    """One forward pass. Lists hold the sources in order, then the target."""

    embeddings: list[Tensor]
    logits: list[Tensor]
    divergences: Tensor
    weights: Tensor


class Network:
    # Once this thread has workers too, those of the training thread sleep between operations.
    @one_thread()
    def __init__(self, settings: Cwan, data: Domains, seed: int, device: str) -> None:
        generator = torch.Generator().manual_seed(seed)

        def drawn(inputs: int, outputs: int) -> Dense:
            return WideDense.drawn(inputs, outputs, generator, device)

        # A column that is 0 in every row has no effect on training, and its weights only decay.
        self.columns = [np.asarray(domain.rows.any(axis=0)) for domain in data.all]
        for used in self.columns:
            used[0] |= not used.any()
        self.domains = [
            Rows.of(domain._replace(rows=domain.rows.compress(used, axis=1)), data.n_classes, device)
            for domain, used in zip(data.all, self.columns, strict=True)
        ]
        self.settings = settings
        hidden, width = settings.hidden_width, settings.embedding_width
        firsts = [drawn(int(used.sum()), hidden) for used in self.columns]
        seconds = [drawn(hidden, width) for _ in range(1 if settings.tie == "shared" else len(firsts))]
        self.transformers = [Transformer(first, seconds[k % len(seconds)]) for k, first in enumerate(firsts)]
        self.classifier = drawn(width, data.n_classes)
        self.layers = [*firsts, *seconds, self.classifier]
        judging = settings.discriminator_width
        self.discriminator = Discriminator(drawn(width, judging), drawn(judging, 2))
        # δ is a mean over the classes that a source has.
        present = torch.stack([domain.known.any(dim=0) for domain in self.domains])[:-1]
        self.class_weights = present / present.sum(dim=1, keepdim=True)

    def forward(self) -> State:
        embeddings = [g(domain.values) for g, domain in zip(self.transformers, self.domains, strict=True)]
        logits = [self.classifier(rows) for rows in embeddings]
        members = [domain.known for domain in self.domains]
        members[-1] = memberships(members[-1], logits[-1].softmax(dim=1))
        means = torch.stack([losses.class_means(*pair) for pair in zip(embeddings, members, strict=True)])
        divergences = losses.divergences(means[-1], means[:-1], self.class_weights)
        weighted = self.settings.weighted
        weights = losses.conditional_weights(divergences) if weighted else torch.ones_like(divergences)
        return State(embeddings, logits, divergences, weights)

    def objective(self, state: State) -> Tensor:
        """The paper's J, but for the weight penalty, which the optimiser applies."""
        terms = torch.stack(
            [
                cross_entropy(logits, rows.known)
                for logits, rows in zip(state.logits, self.domains, strict=True)
            ]
        )
        if strength := self.settings.adversarial_strength:
            swapped = _code_losses(self.discriminator.frozen(), state.embeddings, swapped=True)
            terms = terms + strength * swapped
        return _weighted_sum(terms, state.weights) + self._ties()

    def discriminator_loss(self, state: State) -> Tensor:
        embeddings = [rows.detach() for rows in state.embeddings]
        return _weighted_sum(
            _code_losses(self.discriminator, embeddings, swapped=False), state.weights.detach()
        )

    def source_accuracies(self, state: State) -> Tensor:
        hits = [
            rows.known.gather(1, logits.argmax(dim=1, keepdim=True)).mean()
            for logits, rows in zip(state.logits, self.domains, strict=True)
        ]
        return torch.stack(hits)[:-1]

    def target_layers(self) -> list[tuple[Floats, Floats]]:
        first, second = self.transformers[-1]
        used_weight, bias = first.arrays()
        weight = np.zeros((len(self.columns[-1]), len(bias)), np.float32)
        weight[self.columns[-1]] = used_weight
        return [(weight, bias), second.arrays(), self.classifier.arrays()]

    def _ties(self) -> Tensor | float:
        *sources, target = (transformer.second for transformer in self.transformers)
        match self.settings.tie:
            case "l1":
                return sum(losses.tie(source, target) for source in sources)
            case "l2":
                return sum((torch.vstack(source) - torch.vstack(target)).norm() for source in sources)
            case _:
                return 0.0


def _code_losses(discriminator: Discriminator, embeddings: list[Tensor], *, swapped: bool) -> Tensor:
    codes = (losses.SOURCE_CODE, losses.TARGET_CODE)
    source_code, target_code = reversed(codes) if swapped else codes
    wanted = [source_code] * (len(embeddings) - 1) + [target_code]
    pairs = zip(embeddings, wanted, strict=True)
    return torch.stack([losses.code_errors(discriminator(rows), code).mean() for rows, code in pairs])


def _weighted_sum(terms: Tensor, source_weights: Tensor) -> Tensor:
    return (terms[:-1] * source_weights).sum() + terms[-1]
