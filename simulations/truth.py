"""Scores a finished run on the rows that had no label, beside the same method run alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.matching import propose_study
from fedcwan.common.matching.spellings import pair_names
from fedcwan.common.progress import Progress
from fedcwan.server.audit import Scores, Truth
from fedcwan.server.outcome import Outcome
from fedcwan.server.scoring import score
from fedcwan.simulations.methods import run_method
from fedcwan.simulations.problem import Problem


def with_truth(
    outcome: Outcome, problem: Problem, truth: Sequence[str], progress: Progress, device: str
) -> Outcome:
    """`problem` has exact statistics, whatever the outcome had."""
    target = problem.target
    rows, audit = [row for row in np.flatnonzero(target.labels < 0).tolist() if truth[row]], outcome.audit
    if not rows:
        raise InputError("Every target row has a label, so --truth has nothing to score. Blank some labels.")
    names, places = np.unique([truth[row] for row in rows], return_inverse=True)

    def scores(result: Outcome) -> Scores:
        classes = result.model.classes
        known = pair_names(names.tolist(), classes)
        indices = np.array([known.get(place, len(classes) + place) for place in range(len(names))])
        return score(result.probabilities[rows], indices[places])

    def rerun(other: Problem, name: str) -> Scores:
        def report(stage: str, done: int, total: int) -> None:
            progress(f"{stage}, {name}", done, total)

        return scores(
            run_method(audit.method, other, seed=audit.provenance.seed, progress=report, device=device)
        )

    alone = exact = None
    if any(source.epsilon for source in audit.sources):
        # Exact statistics can end in a refusal where noisy ones did not.
        with suppress(InputError, StudyError):
            exact = rerun(problem, "without noise")
    # WAMDA learns from sources only, and nothing learns alone from fewer than two classes.
    if audit.method != "wamda" and len(np.unique(target.labels[target.labels >= 0])) > 1:
        # Given shares are by the study's classes.
        study = propose_study(
            target, (), classes=() if problem.class_shares is None else problem.study.classes
        )
        alone = rerun(Problem(target, (), study, problem.class_shares), "alone")
    result = Truth(rows=len(rows), with_partners=scores(outcome), alone=alone, without_noise=exact)
    return replace(outcome, audit=audit.model_copy(update={"truth": result}))
