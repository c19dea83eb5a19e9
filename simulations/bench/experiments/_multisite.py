"""Real multi-site studies: reading them, and drawing each site's columns and the target's labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from fedcwan.common.arrays import UNLABELLED, Floats, Ints
from fedcwan.common.errors import InputError
from fedcwan.common.matching import class_indices, propose_study
from fedcwan.common.messages import FAULTS
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.audit import Audit, SourceAudit
from fedcwan.server.scoring import log_loss, score
from fedcwan.simulations.bench.experiments._studies import read_labelled
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.federated import Tampering, run_federated
from fedcwan.simulations.problem import Problem

TARGETS = 3
# Of the columns that all sites have, each keeps this share.
COLUMN_SHARE = 0.6
# A target needs this many rows beside its labelled ones.
SCORED_ROWS = 50


class _Entry(BaseModel):
    classes: tuple[str, ...]
    sites: tuple[str, ...]
    columns: Literal["natural", "same", "disjoint"]


@dataclass(frozen=True)
class Draw:
    """One site as the target, with all its labels. They are given away in the order of `order`."""

    study: str
    classes: tuple[str, ...]
    shares_columns: bool
    target: SiteData
    sources: tuple[SiteData, ...]
    order: Ints
    seed: int

    def can_label(self, count: int) -> bool:
        return len(self.order) >= count + SCORED_ROWS

    def hidden(self, count: int) -> SiteData:
        """Returns the target with only `count` labels."""
        labels = self.target.labels.copy()
        labels[self.order[count:]] = UNLABELLED
        return replace(self.target, labels=labels)

    def labels_of(self, site: SiteData) -> Ints:
        return class_indices(site, Study(classes=self.classes))

    def scores(self, probabilities: Floats, count: int) -> dict[str, Any]:
        """Of the rows beyond the first `count`."""
        rows = self.order[count:]
        probabilities, truth = probabilities[rows], self.labels_of(self.target)[rows]
        return score(probabilities, truth).model_dump() | {"log_loss": log_loss(probabilities, truth)}

    def run(
        self,
        count: int,
        sources: tuple[SiteData, ...],
        epsilon: float | None = None,
        *,
        tampering: Tampering | None = None,
        has_rounds: bool = True,
    ) -> tuple[Floats, Audit | None]:
        """Returns the product's probabilities and its audit; for a refusal, a uniform guess and None."""
        target = self.hidden(count)
        probabilities = np.zeros((len(self.order), len(self.classes)))
        try:
            study = propose_study(target, sources)
            outcome = run_federated(
                Problem(target, sources, study, epsilon=epsilon, has_reserve=has_rounds),
                seed=self.seed,
                tampering=tampering,
            )
        except InputError:
            return probabilities + 1 / len(self.classes), None
        probabilities[:, [self.classes.index(name) for name in study.classes]] = outcome.probabilities
        return probabilities, outcome.audit


def is_accused(source: SourceAudit) -> bool:
    return any(code.name.lower() in source.flags for code in FAULTS)


def draws(bench: Bench, trials: int) -> Iterator[Draw]:
    path = bench.data / "studies" / "studies.json"
    try:
        entries = TypeAdapter(dict[str, _Entry]).validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise InputError(
            f"{path} is missing, or lists no studies. docs/studies.md gives its format."
        ) from None
    if not (wanted := [name for name in entries if bench.wants(name)]):
        raise InputError(
            f"No study's name holds {' or '.join(bench.tasks)!r}. They are {', '.join(entries)}."
        )
    for name in wanted:
        entry = entries[name]
        whole = [read_labelled(bench, f"studies/{name}/{site}.csv") for site in entry.sites]
        for seed in bench.seeds(trials):
            rng = np.random.default_rng([seed, *name.encode()])
            sites = [_some_columns(site, rng) for site in whole] if entry.columns == "same" else whole
            for target in sites[:TARGETS]:
                others = tuple(site for site in sites if site is not target)
                order = rng.permutation(len(target.labels))
                yield Draw(name, entry.classes, entry.columns != "disjoint", target, others, order, seed)


def _some_columns(site: SiteData, rng: np.random.Generator) -> SiteData:
    width = site.layout.width
    kept = np.sort(rng.permutation(width)[: round(COLUMN_SHARE * width)])
    columns = tuple(site.layout.columns[place] for place in kept)
    layout = site.layout.model_copy(update={"width": len(kept), "columns": columns, "copies": {}})
    return replace(site, values=site.values[:, kept], layout=layout)
