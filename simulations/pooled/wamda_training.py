"""WAMDA (Aggarwal, Kundu, Babu and Chakraborty 2020): the same columns everywhere, and no target labels.

Only its supplement could be had. docs/pooled-methods.md says which parts are reconstructed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from operator import call
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.progress import Progress, silent
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.loop import descend, repeat
from fedcwan.simulations.pooled.same_columns import pool_alike
from fedcwan.simulations.pooled.tensors import Rows, best_classes, cross_entropy, hard_labels
from fedcwan.simulations.pooled.wamda_networks import SourceNetworks, TargetNetworks


class Trained(NamedTuple):
    predictions: Ints
    layers: list[tuple[Floats, Floats]]
    # For each source: its score α, its divergence h, and its mean weight over the target's rows.
    relevance: list[float]
    divergences: list[float]
    row_weights: list[float]


@dataclass(frozen=True)
class Wamda:
    # "domainnet" has wider source features, and distils from hard labels by cross-entropy.
    variant: Literal["standard", "domainnet"] = "standard"
    learning_rate: float = 1e-4
    batch_size: int = 32
    source_steps: int = 500
    discriminator_steps: int = 500
    alignment_steps: int = 500
    target_steps: int = 500
    # Entropy takes over from distillation by this much each step.
    entropy_ramp: float = 0.0036
    # The textbook H-divergence has the factor 2.
    divergence_factor: float = 1.0

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        return self.train(pool_alike(data.problem)[0], seed=seed, device=device).predictions

    def train(self, data: Domains, *, seed: int, device: str = "cpu", progress: Progress = silent) -> Trained:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return _Training(self, data, device, progress).run()


class _Source(NamedTuple):
    """A source after pre-adaptation. Its extractor is frozen, so features are computed once."""

    networks: SourceNetworks
    own: Rows
    target_features: Tensor
    divergence: Tensor


class _Training:
    def __init__(self, settings: Wamda, data: Domains, device: str, progress: Progress) -> None:
        self.settings, self.data, self.device, self.progress = settings, data, device, progress
        self.rows = torch.tensor(data.target.rows, device=device)
        self.target = TargetNetworks(self.rows.shape[1], data.n_classes).to(device)

    def run(self) -> Trained:
        data = self.data
        sources = [self._pre_adapt(s.name, Rows.of(s, data.n_classes, self.device)) for s in data.sources]
        divergences = torch.stack([source.divergence for source in sources])
        relevance = (-len(sources) * divergences).softmax(dim=0)
        self._align(sources, relevance)
        with torch.no_grad():
            likeness = [s.networks.discriminator(s.target_features).log_softmax(dim=1)[:, 0] for s in sources]
            row_weights = (torch.stack(likeness, dim=1) + relevance.log()).softmax(dim=1)
        self._distil(sources, row_weights)
        with torch.no_grad():
            logits = self.target.eval().classifier(self.target.encoder(self.rows))
        scores = (values.tolist() for values in (relevance, divergences, row_weights.mean(dim=0)))
        return Trained(best_classes(logits), self.target.folded(), *scores)

    def _adam(self, *networks: nn.Module) -> torch.optim.Adam:
        parameters = nn.ModuleList(networks).parameters()
        return torch.optim.Adam(
            parameters, self.settings.learning_rate, fused=True, capturable=self.rows.is_cuda
        )

    def _batches(self, steps: int, *parts: Tensor) -> Callable[[Tensor], list[Tensor]]:
        """Gives a step's random rows of each part."""
        draws = torch.randint(len(parts[0]), (steps, self.settings.batch_size)).to(self.device)

        def batch(number: Tensor) -> list[Tensor]:
            chosen = draws.index_select(0, number)[0]
            return [part.index_select(0, chosen) for part in parts]

        return batch

    def _pre_adapt(self, name: str, source: Rows) -> _Source:
        features = 512 if self.settings.variant == "domainnet" else 256
        networks = SourceNetworks(self.rows.shape[1], features, self.data.n_classes).to(self.device)
        steps = self.settings.source_steps
        optimiser, batch = self._adam(networks.extractor, networks.classifier), self._batches(steps, *source)

        def step(number: Tensor) -> None:
            rows, known = batch(number)
            descend(optimiser, cross_entropy(networks.classifier(networks.extractor(rows)), known))

        repeat(step, steps, self.device, self.progress, f"Training on {name}")
        with torch.no_grad():
            own, target = map(networks.extractor.eval(), (source.values, self.rows))
        divergence = self._discriminate(networks.discriminator, own, target)
        return _Source(networks, Rows(own, source.known), target, divergence)

    def _discriminate(self, discriminator: nn.Module, *sides: Tensor) -> Tensor:
        """Trains it to give output 0 for the source, and measures the divergence on a fifth held out."""
        steps, optimiser = self.settings.discriminator_steps, self._adam(discriminator)
        shuffled = [rows[torch.randperm(len(rows))] for rows in sides]
        batches = [self._batches(steps, rows[len(rows) // 5 :]) for rows in shuffled]

        def step(number: Tensor) -> None:
            source, target = (discriminator(*batch(number)).log_softmax(dim=1) for batch in batches)
            descend(optimiser, -(source[:, 0] + target[:, 1]).mean() / 2)

        repeat(step, steps, self.device)
        source, target = (discriminator(rows[: len(rows) // 5 or 1]).argmax(dim=1) for rows in shuffled)
        gap: Tensor = source.float().mean() - target.float().mean()
        return self.settings.divergence_factor * gap.abs()

    def _align(self, sources: list[_Source], relevance: Tensor) -> None:
        steps, target = self.settings.alignment_steps, self.target
        encoders = [source.networks.encoder for source in sources]
        classifying, aligning = (
            self._adam(*encoders, target.classifier),
            self._adam(*encoders, target.encoder),
        )
        batches = [self._batches(steps, *source.own) for source in sources]
        target_batch = self._batches(steps, self.rows)

        def step(number: Tensor) -> None:
            rows, known = zip(*(batch(number) for batch in batches), strict=True)
            errors = map(cross_entropy, map(target.classifier, map(call, encoders, rows)), known)
            descend(classifying, (relevance * torch.stack(list(errors))).sum())
            encoded = list(map(call, encoders, rows))
            descend(aligning, alignment_loss(encoded, target.encoder(*target_batch(number)), relevance))

        repeat(step, steps, self.device, self.progress, "Aligning the sources")

    def _distil(self, sources: list[_Source], row_weights: Tensor) -> None:
        settings, encoder = self.settings, self.target.encoder
        with torch.no_grad():
            votes = torch.stack([s.networks.classifier(s.target_features).softmax(dim=1) for s in sources], 1)
            anchors = torch.stack([s.networks.encoder.eval()(s.target_features) for s in sources], dim=1)
        taught = (row_weights[..., None] * votes).sum(dim=1)
        batch = self._batches(settings.target_steps, self.rows, taught, anchors, row_weights)
        distilling, anchoring = self._adam(encoder), self._adam(encoder)

        def step(number: Tensor) -> None:
            rows, wanted, anchor, weights = batch(number)
            logits = self.target.classifier(encoder(rows))
            chances = logits.softmax(dim=1)
            if settings.variant == "domainnet":
                distance = cross_entropy(logits, hard_labels(wanted))
            else:
                distance = (chances - wanted).abs().sum(dim=1).mean()
            share = (settings.entropy_ramp * number[0]).clamp_max(1)
            descend(distilling, (1 - share) * distance + share * cross_entropy(logits, chances))
            gaps = (encoder(rows)[:, None] - anchor).square().sum(dim=2)
            descend(anchoring, (weights * gaps).sum(dim=1).mean())

        repeat(step, settings.target_steps, self.device, self.progress, "Training the target")


def alignment_loss(sources: list[Tensor], target: Tensor, relevance: Tensor) -> Tensor:
    """CORAL between each source and the target, and between each ordered pair of sources."""
    centred = [rows - rows.mean(dim=0) for rows in (*sources, target)]
    covariances = [rows.T @ rows / (len(rows) - 1) for rows in centred]

    def coral(one: int, other: int) -> Tensor:
        return (covariances[one] - covariances[other]).square().mean() / 4

    count = len(sources)
    terms = [relevance[i] * coral(i, -1) for i in range(count)]
    terms += [
        relevance[i].minimum(relevance[j]) * coral(i, j) / (count - 1)
        for i, j in permutations(range(count), 2)
    ]
    return torch.stack(terms).sum()
