"""The `federated` method, and the two controls that show what its partners add."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fedcwan.common.arrays import Ints
from fedcwan.common.site_data import Layout, SiteData
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.problem import Problem

MADE_UP_WIDTH = 100


def made_up(source: SiteData, rng: np.random.Generator) -> SiteData:
    """The source's labels on Gaussian clouds, which separate well but say nothing about the classes."""
    centres = rng.standard_normal((len(source.classes), MADE_UP_WIDTH), dtype=np.float32)
    values = centres[source.labels] + rng.standard_normal(
        (len(source.labels), MADE_UP_WIDTH), dtype=np.float32
    )
    return SiteData(source.name, values, Layout(width=MADE_UP_WIDTH), source.labels, source.classes)


@dataclass(frozen=True)
class Federated:
    sources: Literal["real", "none", "made-up"] = "real"
    epsilon: float | None = None

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        problem = replace(data.problem, epsilon=self.epsilon)
        if self.sources != "real":
            rng = np.random.default_rng(seed)
            sources = tuple(made_up(source, rng) for source in problem.sources if self.sources == "made-up")
            problem = Problem(
                problem.target, sources, problem.study.model_copy(update={"shared_columns": ()})
            )
        return np.asarray(run_federated(problem, seed=seed, device=device).probabilities.argmax(axis=1))
