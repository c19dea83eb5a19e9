"""From what the target has learnt to its model, its predictions and its audit."""

from collections.abc import Callable

import numpy as np

from fedcwan.common.arrays import Floats, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.study import Study
from fedcwan.server.audit import Audit, BridgeAudit, Provenance, SourceAudit, TargetSummary
from fedcwan.server.estimates import estimate_accuracy, estimate_benefit, rows_to_label
from fedcwan.server.learning.student import distil
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Lesson, Teacher
from fedcwan.server.outcome import Outcome
from fedcwan.server.trust.standing import Standing, check_given_shares
from fedcwan.server.trust.warnings import warnings_of


def conclude(
    target: Target,
    teacher: Teacher,
    standing: Standing,
    audits: Callable[[float | None], tuple[SourceAudit, ...]],
    seed: int,
    class_map: Floats | None = None,
) -> Outcome:
    """`audits` gives the sources' entries, from the points of accuracy that all of them gained together."""
    lesson, study = standing.required_lesson(), target.study
    check_given_shares(teacher.given_shares, lesson.advice.classes, study)
    benefit = estimate_benefit(teacher, lesson, has_partners=bool(standing.vetted.sources))
    model = distil(target, lesson)
    sampled = softmax(lesson.logits.astype(np.float64))
    probabilities = target.label_all(sampled, model)
    places = {
        "class_shares": probabilities.mean(axis=0).tolist(),
        "class_map": () if class_map is None else class_map.tolist(),
    }
    audit = Audit(
        method="federated",
        rounds=study.rounds,
        returns_result=study.returns_result,
        classes=study.classes,
        target=TargetSummary.of(target.data, target.preparation.kind, **places),
        sources=audits(benefit.gain),
        benefit=benefit,
        accuracy=estimate_accuracy(teacher, lesson),
        bridge=_bridge_audit(target, lesson),
        warnings=tuple(warnings_of(target, standing.vetted, lesson)),
        provenance=Provenance.of(seed, DEFAULTS.scalars() | _named_shares(teacher.given_shares, study)),
    )
    suggested = target.sample[rows_to_label(sampled, target.labels, teacher.propagation.graph)]
    return Outcome(probabilities, model, audit, suggested)


def _bridge_audit(target: Target, lesson: Lesson) -> BridgeAudit | None:
    if (lift := lesson.advice.lift) is None or (effects := lesson.advice.effects) is None:
        return None
    added = lift(target.codes) @ lesson.linear.weight[target.codes.shape[1] :]
    parts = [
        np.var(own - own.mean(axis=1, keepdims=True), axis=0).sum() for own in (added, lesson.logits - added)
    ]
    return BridgeAudit(odds=effects.odds, agreement=effects.slope, share=parts[0] / (sum(parts) + 1e-12))


def _named_shares(shares: Floats | None, study: Study) -> dict[str, float]:
    pairs = () if shares is None else zip(study.classes, shares.tolist(), strict=True)
    return {f"share of {name}": share for name, share in pairs if not np.isnan(share)}
