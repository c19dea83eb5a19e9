"""What a source gains from the result that a study returns."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fedcwan.common.arrays import UNLABELLED
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.common.matching import propose_study
from fedcwan.common.messages import PooledResult, ReasonCode, Verdict
from fedcwan.server.site_run import site_outcome
from fedcwan.simulations.bench.experiments._multisite import Draw, draws
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Mean, Table
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.problem import Problem

FEW = 50
ALONE = Verdict(weight=1, reason=ReasonCode.SOUND)


def trial(draw: Draw, is_whole: bool, epsilon: float | None) -> dict[str, Any]:
    """The draw's target takes part as a source, with FEW labels or three quarters. The next site has FEW."""
    count = len(draw.order) * 3 // 4 if is_whole else FEW
    site, (host, *others) = draw.hidden(count), draw.sources
    is_known = np.random.default_rng(draw.seed).permutation(len(host.labels)) < FEW
    host = replace(host, labels=np.where(is_known, host.labels, UNLABELLED))
    sources = (site, *others)
    study = propose_study(host, sources, classes=draw.classes).model_copy(update={"returns_result": True})
    verdict = ALONE
    with suppress(InputError):
        verdicts = run_federated(Problem(host, sources, study, epsilon=epsilon), seed=draw.seed).verdicts
        verdict = verdicts.get(site.name, ALONE)

    def auroc(own: Verdict) -> float:
        """A refusal is scored as a guess."""
        try:
            outcome = site_outcome(site, study, own, draw.seed)
        except InputError:
            return 50.0
        probabilities = np.zeros((len(draw.order), len(draw.classes)))
        probabilities[:, [draw.classes.index(name) for name in outcome.model.classes]] = outcome.probabilities
        return float(draw.scores(probabilities, count)["auroc"] or 50)

    return {"gain": auroc(verdict) - auroc(ALONE), "returned": isinstance(verdict, PooledResult)}


def run(bench: Bench) -> list[Table]:
    cases = [draw for draw in draws(bench, 3) if draw.shares_columns and draw.can_label(FEW)]
    rows: list[list[Cell]] = []
    for epsilon in (None, DEFAULTS.privacy.epsilon):
        for is_whole in (False, True):
            found = pd.DataFrame(bench.map(trial, [(draw, is_whole, epsilon) for draw in cases]))
            gains = found["gain"].groupby(np.array([draw.study for draw in cases])).mean()
            name = (
                f"{'All' if is_whole else FEW} labels, {'exact' if epsilon is None else f'ε = {epsilon:g}'}"
            )
            rows.append([name, Mean.of(gains), gains.min(), gains.max(), 100 * found["returned"].mean()])
    header = ["The source has", "Mean", "Worst study", "Best study", "Runs with a result, %"]
    note = f"{len(cases)} runs a row. With all labels, a quarter of the rows is set aside for scoring."
    return [Table("Points of AUROC that a source gains over going alone", header, rows, [note])]
