"""Weighs the evidence on every source, and sums up what the trusted ones teach."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.messages import ReasonCode, Summary
from fedcwan.common.study import Study
from fedcwan.server.audit import DOWN_WEIGHTED_UNDER
from fedcwan.server.evidence.classes import taught_classes
from fedcwan.server.evidence.columns import judge_columns
from fedcwan.server.evidence.contrasts import Contrasts
from fedcwan.server.evidence.findings import Findings, pooled_contrasts
from fedcwan.server.evidence.geometry import judge_geometry, pooled_similarity, target_similarity
from fedcwan.server.evidence.shared_rows import SharedRows
from fedcwan.server.evidence.skill import judge_skill

# A source with real signal keeps this share of the best one's trust, so that no boast can exclude it.
LEAST_SHARE = 0.15


@dataclass(frozen=True)
class Advice:
    sources: Mapping[str, Findings]
    # The classes to predict: those with labels, and those that partners can teach.
    classes: Flags
    # The log-likelihood of each target row under each class, from the shared columns.
    prior: Floats | None = None
    # Which classes are alike.
    similarity: Floats | None = None


def weigh_evidence(
    summaries: Mapping[str, Summary],
    study: Study,
    rows: Floats,
    labels: Ints,
    shared: SharedRows | None,
    alone: Floats | None,
) -> Advice:
    """`alone` holds the soft labels that the target reaches by itself, if it can."""
    n_classes = len(study.classes)
    sources = {name: Findings(summary) for name, summary in summaries.items()}
    if shared is not None:
        for source in sources.values():
            contrasts = Contrasts.reported(source.summary, n_classes, shared.measures)
            source.contrasts = contrasts if contrasts.values.any() else None
    judge_skill(sources, shared)
    if shared is not None:
        judge_columns(list(sources.values()), shared, study, labels, alone)
    labelled, similarity = np.isin(np.arange(n_classes), labels), None
    if alone is not None and sources:
        similarity = _weigh_geometry(sources, target_similarity(rows, alone), np.flatnonzero(labelled))
    best = max((source.trust for source in sources.values()), default=0.0)
    for source in (source for source in sources.values() if source.trust):
        source.trust = LEAST_SHARE * best + (1 - LEAST_SHARE) * source.trust
        if source.trust < DOWN_WEIGHTED_UNDER * best and not source.faults:
            source.fault(ReasonCode.WEAK_SIGNAL)
    pooled = pooled_contrasts(sources.values())
    if shared is None or pooled is None:
        return Advice(sources, labelled, None, similarity)
    prior = shared.log_likelihoods(pooled)
    return Advice(sources, taught_classes(sources.values(), prior, labelled), prior, similarity)


def _weigh_geometry(sources: Mapping[str, Findings], own: Floats, labelled_classes: Ints) -> Floats | None:
    summaries = {name: source.summary for name, source in sources.items() if source.trust}
    findings = judge_geometry(summaries, own, labelled_classes)
    for name, finding in findings.items():
        source = sources[name]
        if finding.agreement is not None:
            detail = "Whether the same classes are alike there and at the target; scrambled ones give 0."
            source.note("class geometry", finding.agreement, detail)
            # Geometry teaches far less than shared columns do.
            source.agreement = max(source.agreement, 0.2 * finding.agreement)
        if finding.is_scrambled and source.contrasts is None:
            source.fault(ReasonCode.CLASSES_SCRAMBLED)
    return pooled_similarity(summaries, findings, {name: sources[name].trust for name in summaries}, len(own))
