"""STN, the soft transfer network (Yao, Zhang, Li and Ye 2019)."""

from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from fedcwan.common.defaults import LEAK
from fedcwan.simulations.baselines.maps import (
    MappedMethod,
    Maps,
    Pair,
    mean_discrepancy,
    tapered,
    truncated_normal,
)
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.loop import adam, descend, repeat
from fedcwan.simulations.pooled.tensors import cross_entropy, memberships


@dataclass(frozen=True)
class Stn(MappedMethod):
    width: int = 256
    alignment: float = 0.001
    weight_penalty: float = 0.001
    learning_rate: float = 0.001
    steps: int = 300

    def train(self, data: Domains, seed: int, device: str) -> tuple[Maps, Tensor]:
        draw = truncated_normal(seed, device)
        transformers, classifier = tapered(data, self.width, draw), draw(self.width, data.n_classes)
        maps = Maps(data, transformers, device)
        known = maps.known
        optimiser = adam([*chain(*transformers), classifier], self.learning_rate, self.weight_penalty)

        def step(number: Tensor) -> None:
            embeddings = maps.embed()
            logits = Pair(*(leaky_relu(classifier(rows), LEAK) for rows in embeddings))
            # The soft labels count for more as training goes on.
            guesses = number / self.steps * logits.target.softmax(dim=1)
            discrepancy = mean_discrepancy(embeddings, Pair(known.source, memberships(known.target, guesses)))
            descend(
                optimiser, cross_entropy(torch.cat(logits), torch.cat(known)) + self.alignment * discrepancy
            )

        repeat(step, self.steps, device)
        return maps, classifier(maps.embed().target)
