"""A study from the target's side: summaries, training rounds, the result and the verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedcwan.common.arrays import Flags, Floats, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.messages import (
    AnySummary,
    ClassMeans,
    PrivateSummary,
    ReasonCode,
    Summary,
    SummaryRequest,
    Verdict,
)
from fedcwan.common.progress import Progress
from fedcwan.common.reading.names import listed
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.audit import Audit, Provenance, TargetSummary
from fedcwan.server.estimates import estimate_accuracy, estimate_benefit, rows_to_label
from fedcwan.server.learning.student import distil
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Teacher
from fedcwan.server.outcome import Outcome
from fedcwan.server.partners import Partners
from fedcwan.server.roster import Roster, on_map
from fedcwan.server.training import SharedNetworks
from fedcwan.server.trust.vetting import Vetted, vet
from fedcwan.server.trust.warnings import warnings_of
from fedcwan.server.trust.weighing import Weighing


@dataclass(frozen=True)
class _Standing:
    """What the summaries show, before any round."""

    vetted: Vetted
    weighing: Weighing
    soft_labels: Floats


def run_study(
    data: SiteData,
    study: Study,
    partners: Partners,
    seed: int,
    progress: Progress,
    device: str,
    class_shares: Floats | None = None,
    secret: int | None = None,
) -> Outcome:
    """`secret` hides how the networks start, and so what the target's rows did to them."""
    rng = np.random.default_rng(seed if secret is None else [seed, secret])
    roster, stages = Roster(partners), study.rounds + 2
    progress("Training", 0, stages)
    summaries: dict[str, AnySummary] = roster.ask(0, SummaryRequest(), PrivateSummary, Summary)
    target = Target(data, study, rng)
    teacher = Teacher(target, class_shares)
    standing = _weigh(target, teacher, summaries)
    networks = SharedNetworks(target.rows.shape[1], len(study.classes), rng, device)
    networks.train(target.rows, target.labels, standing.soft_labels)
    for number in range(1, study.rounds + 1):
        progress("Training", number, stages)
        replies = roster.ask(number, networks.request(), ClassMeans)
        for name, reply in list(replies.items()):
            if not np.array_equal(reply.classes, summaries[name].classes):
                roster.dismiss(name, f"Its classes in round {number} were not those of its summary.")
                del replies[name]
        if len(replies) < len(summaries):
            # An absent source has no weight, so what it said before must go too.
            summaries = {name: summaries[name] for name in replies}
            standing = _weigh(target, teacher, summaries)
        sources, soft = standing.vetted.sources, standing.soft_labels
        trusted = [(replies[name], source.trust) for name, source in sources.items() if source.trust]
        networks.train(target.rows, target.labels, soft, trusted)
        means = soft.T @ networks.embed(target.rows) / np.maximum(soft.sum(axis=0), 1e-9)[:, None]
        roster.record_round(number, replies, sources, means, soft.mean(axis=0))
    progress("Training", stages - 1, stages)
    advice = standing.weighing.advice(roster.conditional_weights())
    lesson = teacher.teach(advice) if advice else teacher.alone
    assert lesson is not None
    benefit = estimate_benefit(teacher, lesson, has_partners=bool(summaries))
    model = distil(target, lesson)
    sampled = softmax(lesson.logits.astype(np.float64))
    probabilities = target.label_all(sampled, model)
    places = {"class_shares": probabilities.mean(axis=0).tolist(), "class_map": on_map(means, means).tolist()}
    audit = Audit(
        method="federated",
        rounds=study.rounds,
        classes=study.classes,
        target=TargetSummary.of(data, target.preparation.kind, **places),
        sources=roster.audits(sources, standing.weighing, replies, means, benefit.gain),
        benefit=benefit,
        accuracy=estimate_accuracy(teacher, lesson),
        warnings=tuple(warnings_of(target, standing.vetted, lesson)),
        provenance=Provenance.of(seed, DEFAULTS.scalars() | _named_shares(class_shares, study)),
    )
    suggested = target.sample[rows_to_label(sampled, target.labels, teacher.propagation.graph)]
    progress("Training", stages, stages)
    return Outcome(probabilities, model, audit, suggested)


def _weigh(target: Target, teacher: Teacher, summaries: Mapping[str, AnySummary]) -> _Standing:
    lesson = teacher.alone
    vetted = vet(summaries, target, None if lesson is None else teacher.soft_labels(lesson))
    weighing = Weighing(vetted.sources, target, teacher.given_shares)
    if advice := weighing.advice():
        lesson = teacher.teach(advice)
        is_noise = (
            advice.consensus and teacher.suffices(advice) and weighing.is_mostly_noise(advice.consensus)
        )
        if is_noise or (advice.consensus and teacher.is_outdone(lesson)):
            vetted.overrule(for_noise=bool(is_noise))
            lesson, weighing = teacher.alone, Weighing(vetted.sources, target)
    if lesson is None:
        raise _refusal(vetted)
    _check_given_shares(teacher.given_shares, lesson.advice.classes, target.study)
    return _Standing(vetted, weighing, teacher.soft_labels(lesson))


def _named_shares(shares: Floats | None, study: Study) -> dict[str, float]:
    pairs = () if shares is None else zip(study.classes, shares.tolist(), strict=True)
    return {f"share of {name}": share for name, share in pairs if not np.isnan(share)}


def _check_given_shares(shares: Floats | None, predicted: Flags, study: Study) -> None:
    if shares is not None and (lost := np.flatnonzero(~np.isnan(shares) & ~predicted)).size:
        raise InputError(
            f"The class {study.classes[lost[0]]!r} cannot have a share: it has no label here, and "
            "no partner can teach it. Label a few of its rows."
        )


def _refusal(vetted: Vetted) -> Exception:
    lack = "The target has labels for fewer than two classes"
    if not vetted.sources:
        return StudyError(f"{lack}, and no partner reported. Label a few rows of each class, or run again.")
    if vetted.tie:
        first, second = map(listed, vetted.tie)
        return InputError(
            f"The partners contradict each other, {first} against {second}: the classes look swapped on one "
            f"side. {lack}, so nothing shows which. Label a few rows of each class, or check the "
            "partners' labels."
        )
    if all(ReasonCode.PRIVACY_NOISE in source.flags for source in vetted.sources.values()):
        return InputError(
            f"{lack}, and its partners are so small that privacy noise hides how their classes differ. "
            "Label a few rows of each class, share fewer columns, or find larger partners."
        )
    flags = [f"{name}: {text}" for name, source in vetted.sources.items() for text in source.flags.values()]
    return InputError(
        f"{lack}, and no partner's shared columns are usable, so nothing ties its rows to the classes. "
        f"Label a few rows of each class, or check the shared columns. {' '.join(flags[:3])}".strip()
    )


def send_verdicts(partners: Partners, audit: Audit) -> None:
    verdicts = {
        source.name: Verdict(weight=source.weight, reason=ReasonCode[(*source.flags, "sound")[0].upper()])
        for source in audit.sources
        if source.status != "absent"
    }
    partners.exchange(audit.rounds + 1, verdicts)
