"""NNt: a network trained on the target's labelled rows alone."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import leaky_relu

from fedcwan.common.arrays import Ints
from fedcwan.common.defaults import LEAK
from fedcwan.simulations.baselines.maps import truncated_normal
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.loop import adam, descend, repeat
from fedcwan.simulations.pooled.tensors import Rows, best_classes, cross_entropy


@dataclass(frozen=True)
class NnT:
    width: int = 256
    weight_penalty: float = 0.001
    learning_rate: float = 0.01
    steps: int = 500

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        target = Rows.of(data.target, data.n_classes, device)
        rows, known = (part[target.known.any(dim=1)] for part in target)
        draw = truncated_normal(seed, device)
        hidden, classifier = draw(rows.shape[1], self.width), draw(self.width, data.n_classes)
        optimiser = adam([hidden, classifier], self.learning_rate, self.weight_penalty)

        def logits(values: Tensor) -> Tensor:
            return classifier(leaky_relu(hidden(values), LEAK))

        repeat(lambda _: descend(optimiser, cross_entropy(logits(rows), known)), self.steps, device)
        return best_classes(logits(target.values))
