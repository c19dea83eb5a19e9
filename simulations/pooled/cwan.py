"""The `cwan` method of `simulate` and the estimator."""

from dataclasses import asdict

from fedcwan.common.errors import InputError
from fedcwan.common.preparation import fit_plain
from fedcwan.common.progress import Progress, silent
from fedcwan.server.audit import Provenance, pooled_audit
from fedcwan.server.model import Layer, Model
from fedcwan.server.outcome import Outcome
from fedcwan.simulations.pooled.cwan_training import Cwan
from fedcwan.simulations.pooled.pooling import pool
from fedcwan.simulations.problem import Problem

PAPER = Cwan()


def run_cwan(
    problem: Problem,
    *,
    seed: int = 0,
    progress: Progress = silent,
    device: str = "cpu",
    settings: Cwan = PAPER,
) -> Outcome:
    data = pool(problem)
    if not data.target.labelled.any():
        raise InputError(
            "The cwan method needs labelled rows at the target, and there are none. "
            "Label a few rows of each class, or use the federated method with shared columns."
        )
    trained = settings.train(data, seed=seed, device=device, progress=progress)
    first, second, classifier = trained.layers
    layers = (Layer(*first, "leaky"), Layer(*second, "leaky_unit"), Layer(*classifier, "linear"))
    target, study = problem.target, problem.study
    preparation = fit_plain(target)
    weights, divergences, accuracies, _ = (series[-1].tolist() for series in trained.history)
    names = [source.name for source in data.sources]
    scores = {
        name: {"divergence": divergence, "training accuracy": accuracy}
        for name, divergence, accuracy in zip(names, divergences, accuracies, strict=True)
    }
    provenance = Provenance.of(seed, asdict(settings))
    audit = pooled_audit(
        "cwan", target, preparation.kind, study, provenance, dict(zip(names, weights, strict=True)), scores
    )
    model = Model(target.layout, study.classes, preparation, layers)
    return Outcome(model.predict_proba(target.values), model, audit)
