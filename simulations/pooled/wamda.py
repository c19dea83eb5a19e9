"""The `wamda` method of `simulate` and the estimator."""

from dataclasses import asdict
from functools import partial

from fedcwan.common.progress import Progress, silent
from fedcwan.server.audit import Provenance, pooled_audit
from fedcwan.server.model import Layer, Model
from fedcwan.server.outcome import Outcome
from fedcwan.simulations.pooled.same_columns import pool_alike
from fedcwan.simulations.pooled.wamda_training import Wamda
from fedcwan.simulations.problem import Problem

STANDARD = Wamda()
DOMAINNET = Wamda(variant="domainnet")


def run_wamda(
    problem: Problem,
    *,
    seed: int = 0,
    progress: Progress = silent,
    device: str = "cpu",
    settings: Wamda = STANDARD,
) -> Outcome:
    data, preparation = pool_alike(problem)
    trained = settings.train(data, seed=seed, device=device, progress=progress)
    *hidden, last = trained.layers
    target, study = problem.target, problem.study
    layers = (*(Layer(*layer, "elu") for layer in hidden), Layer(*last, "linear"))
    names = [source.name for source in data.sources]
    scores = {
        name: {"relevance": relevance, "H-divergence": divergence, "mean row weight": row_weight}
        for name, relevance, divergence, row_weight in zip(
            names, trained.relevance, trained.divergences, trained.row_weights, strict=True
        )
    }
    weights = dict(zip(names, trained.relevance, strict=True))
    provenance = Provenance.of(seed, asdict(settings))
    audit = pooled_audit("wamda", target, preparation.kind, study, provenance, weights, scores)
    if data.target.labelled.any():
        audit = audit.model_copy(update={"warnings": ("The wamda method does not use the target's labels.",)})
    model = Model(target.layout, study.classes, preparation, layers)
    return Outcome(model.predict_proba(target.values), model, audit)


run_wamda_domainnet = partial(run_wamda, settings=DOMAINNET)
