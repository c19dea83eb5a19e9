"""SSAN, the simultaneous semantic alignment network (Li, Xie, Wu, Zhao, Liu and Ding 2020)."""

from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, normalize, softplus

from fedcwan.common.defaults import LEAK
from fedcwan.common.losses import class_means
from fedcwan.common.networks import Dense
from fedcwan.simulations.baselines.maps import MappedMethod, Maps, Pair, in_both, plain_normal, tapered
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.loop import descend, repeat
from fedcwan.simulations.pooled.tensors import cross_entropy, hard_labels, memberships


@dataclass(frozen=True)
class Ssan(MappedMethod):
    width: int = 256
    soft_share: float = 0.1
    centroid_strength: float = 0.004
    adversarial_strength: float = 0.1
    temperature: float = 5.0
    learning_rate: float = 0.1
    weight_decay: float = 0.001
    steps: int = 3000

    def train(self, data: Domains, seed: int, device: str) -> tuple[Maps, Tensor]:
        draw = plain_normal(seed, device)
        transformers = tapered(data, self.width, draw)
        classifier, discriminator = draw(self.width, data.n_classes), draw(self.width, 1)
        maps = Maps(data, transformers, device)
        known = maps.known
        optimiser = torch.optim.SGD(
            chain(*chain(*transformers), classifier, discriminator),
            lr=self.learning_rate,
            momentum=0.9,
            nesterov=True,
            weight_decay=self.weight_decay,
            fused=True,
        )

        def step(number: Tensor) -> None:
            embeddings = maps.embed()
            logits = Pair(*(leaky_relu(classifier(rows), LEAK) for rows in embeddings))
            reversal = 2 * torch.sigmoid(10 * number / self.steps) - 1
            loss = (
                cross_entropy(logits.source, known.source)
                + (1 - self.soft_share) * cross_entropy(logits.target, known.target)
                + self.soft_share * self._soft_loss(logits, known)
                + self.centroid_strength * _centroid_loss(embeddings, logits.target, known)
                + self.adversarial_strength * _domain_loss(discriminator, embeddings, reversal)
            )
            descend(optimiser, loss)

        repeat(step, self.steps, device)
        return maps, classifier(maps.embed().target)

    def _soft_loss(self, logits: Pair, known: Pair) -> Tensor:
        taught = class_means((logits.source / self.temperature).softmax(dim=1), known.source)
        return -(taught * class_means((logits.target.softmax(dim=1) + 1e-5).log(), known.target)).sum()


def _centroid_loss(embeddings: Pair, target_logits: Tensor, known: Pair) -> Tensor:
    rows = torch.cat(embeddings)
    with torch.no_grad():
        prototypes = normalize(class_means(rows, torch.cat(known)))
        # A row is accepted where the classifier and the nearest prototype agree.
        accepted = hard_labels(target_logits) * hard_labels(embeddings.target @ prototypes.T)
    members = Pair(known.source, memberships(known.target, accepted))
    source, target = map(class_means, embeddings, members)
    joint = class_means(rows, torch.cat(members))
    gaps = torch.stack([source - target, source - joint, target - joint])
    return (gaps.square().sum(dim=2) * in_both(members)).sum()


def _domain_loss(discriminator: Dense, embeddings: Pair, reversal: Tensor) -> Tensor:
    rows = torch.cat(embeddings)
    # The same values, with their gradient reversed.
    scores = discriminator(rows.detach() - reversal * (rows - rows.detach()))
    of_source, of_target = torch.split(scores, [len(part) for part in embeddings])
    return softplus(torch.cat([-of_source, of_target])).mean()
