"""A study from the target's side: summaries, training rounds, the result and the verdicts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.messages import AnySummary, PrivateSummary, ReasonCode, Summary, SummaryRequest, Verdict
from fedcwan.common.progress import Progress, silent
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.audit import Audit
from fedcwan.server.conclusion import conclude
from fedcwan.server.cwan.rounds import BridgeMemory, Rounds
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Teacher
from fedcwan.server.outcome import Outcome
from fedcwan.server.partners import Partners
from fedcwan.server.pooling import Pooling
from fedcwan.server.roster import Roster, on_map
from fedcwan.server.trust.standing import reweighed


@dataclass(frozen=True)
class Hosting:
    target: SiteData
    study: Study
    partners: Partners
    seed: int
    # Called before the sites are told that the study is over.
    deliver: Callable[[Outcome], None]
    progress: Progress = silent
    device: str = "cpu"
    # By the study's classes; NaN where a share is to be learnt.
    class_shares: Floats | None = None
    # Hides how the networks start, and so what the target's rows did to them, wherever real sites take part.
    secret: int | None = None
    bridges: BridgeMemory | None = None
    # Gives the target's own statistics, for a study that returns a result.
    contribution: Callable[[], AnySummary | None] = lambda: None


def run_study(hosting: Hosting) -> None:
    study, seed, progress = hosting.study, hosting.seed, hosting.progress
    roster, stages = Roster(hosting.partners), study.rounds + 2
    progress("Training", 0, stages)
    summaries: dict[str, PrivateSummary | Summary] = roster.ask(
        0, lambda name: SummaryRequest(), PrivateSummary, Summary
    )
    target = Target(hosting.target, study, np.random.default_rng(seed))
    teacher = Teacher(target, hosting.class_shares)
    seeds = np.random.default_rng([seed, 1, hosting.secret or 0]), np.random.default_rng([seed, 2])
    rounds = Rounds(target, teacher, roster, summaries, seeds, hosting.device, hosting.bridges)
    for number in range(1, study.rounds + 1):
        progress("Training", number, stages)
        rounds.run(number)
    progress("Training", stages - 1, stages)
    standing, means = reweighed(rounds.standing, teacher, roster.conditional_weights()), rounds.target_means
    audits = partial(roster.audits, standing, rounds.embedded, means)
    outcome = conclude(target, teacher, standing, audits, seed, on_map(means, means))
    progress("Training", stages, stages)
    verdicts = _verdicts(outcome.audit, roster)
    if study.returns_result and verdicts:
        pooling = Pooling(
            study, standing.vetted, rounds.measurement, hosting.contribution(), hosting.secret or seed
        )
        verdicts = {name: pooling.result_for(name, verdict) for name, verdict in verdicts.items()}
    hosting.deliver(replace(outcome, verdicts=verdicts))
    hosting.partners.exchange(study.rounds + 1, verdicts)


def _verdicts(audit: Audit, roster: Roster) -> dict[str, Verdict]:
    return {
        source.name: Verdict(weight=source.weight, reason=ReasonCode[(*source.flags, "sound")[0].upper()])
        for source in audit.sources
        if roster.is_present(source.name)
    }
