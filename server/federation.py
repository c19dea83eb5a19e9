"""A study from the target's side: summaries, training rounds, the result and the verdicts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import Floats, one_hot, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.messages import ClassMeans, ReasonCode, Summary, SummaryRequest, Verdict
from fedcwan.common.progress import Progress
from fedcwan.common.reading.names import listed
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.audit import Audit, Provenance, TargetSummary
from fedcwan.server.estimates import estimate_accuracy, estimate_benefit, rows_to_label
from fedcwan.server.evidence.trust import Advice, weigh_evidence
from fedcwan.server.outcome import Outcome
from fedcwan.server.partners import Partners
from fedcwan.server.roster import Roster, on_map
from fedcwan.server.student import distil
from fedcwan.server.target import Target
from fedcwan.server.teacher.blend import spread_of
from fedcwan.server.teacher.teacher import Lesson
from fedcwan.server.training import SharedNetworks


def run_study(
    data: SiteData, study: Study, partners: Partners, seed: int, progress: Progress, device: str
) -> Outcome:
    rng, roster, stages = np.random.default_rng(seed), Roster(partners), study.rounds + 2
    progress("Training", 0, stages)
    summaries = roster.ask(0, SummaryRequest(), Summary)
    target = Target(data, study, rng)
    advice, lesson, soft = _learn(target, summaries)
    networks = SharedNetworks(target.rows.shape[1], len(study.classes), rng, device)
    seen = np.delete(np.arange(len(target.rows)), target.spare)
    networks.train(target.rows[seen], target.labels[seen], soft[seen])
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
            advice, lesson, soft = _learn(target, summaries)
        trusted = [(replies[name], source.trust) for name, source in advice.sources.items() if source.trust]
        networks.train(target.rows[seen], target.labels[seen], soft[seen], trusted)
        embeddings, network_logits = networks.embed(target.rows)
        means = soft.T @ embeddings / np.maximum(soft.sum(axis=0), 1e-9)[:, None]
        roster.record_round(number, replies, advice.sources, means, soft.mean(axis=0))
    progress("Training", stages - 1, stages)
    benefit = estimate_benefit(target.teacher, lesson, has_partners=bool(summaries))
    lesson = _with_network(lesson, network_logits)
    model = distil(target, lesson, networks)
    sampled = softmax(lesson.logits.astype(np.float64))
    probabilities = target.label_all(sampled, model)
    places = {"class_shares": probabilities.mean(axis=0).tolist(), "class_map": on_map(means, means).tolist()}
    audit = Audit(
        method="federated",
        rounds=study.rounds,
        classes=study.classes,
        target=TargetSummary.of(data, target.preparation.kind, **places),
        sources=roster.audits(advice.sources, replies, means, benefit.gain),
        benefit=benefit,
        accuracy=estimate_accuracy(target.teacher, lesson),
        warnings=_warnings(target, advice),
        provenance=Provenance.of(seed, DEFAULTS.scalars()),
    )
    suggested = target.sample[rows_to_label(sampled, target.labels, target.teacher.propagation.graph)]
    progress("Training", stages, stages)
    return Outcome(probabilities, model, audit, suggested)


def _learn(target: Target, summaries: Mapping[str, Summary]) -> tuple[Advice, Lesson, Floats]:
    """What the sources are worth, what the teacher makes of their advice, and its soft labels."""

    def soft_labels(lesson: Lesson) -> Floats:
        known = one_hot(target.labels, len(target.study.classes))
        return np.where(target.labels[:, None] >= 0, known, softmax(lesson.logits)).astype(np.float32)

    alone = soft_labels(target.teacher.alone) if target.teacher.alone else None
    advice = weigh_evidence(summaries, target.study, target.rows, target.labels, target.shared, alone)
    if (lesson := target.teacher.advised(advice.classes, advice.similarity, advice.prior)) is None:
        lack = "The target has labels for fewer than two classes"
        if not summaries:
            raise StudyError(
                f"{lack}, and no partner reported. Label a few rows of each class, or run again."
            )
        faults = [
            f"{name}: {text}" for name, source in advice.sources.items() for text in source.faults.values()
        ]
        raise InputError(
            f"{lack}, and no partner's shared columns are usable, so nothing ties its rows to the classes. "
            f"Label a few rows of each class, or check the shared columns. {' '.join(faults[:3])}".strip()
        )
    return advice, lesson, soft_labels(lesson)


def _with_network(lesson: Lesson, network_logits: Floats) -> Lesson:
    """Moves the propagated logits part of the way to the network's, at the same temperature."""
    ours, theirs = (
        scores - scores.mean(axis=1, keepdims=True) for scores in (lesson.propagated, network_logits)
    )
    shift = DEFAULTS.network_share * (theirs * spread_of(ours) / spread_of(theirs) - ours)
    return replace(lesson, logits=lesson.logits + shift, propagated=lesson.propagated + shift)


def _warnings(target: Target, advice: Advice) -> tuple[str, ...]:
    sources, warnings = advice.sources.values(), []
    if advice.prior is None and any(ReasonCode.CONTRADICTED in source.faults for source in sources):
        warnings.append(
            "The target's own labels contradict every partner that has usable shared columns, so none was "
            "followed. Check that the class names mean the same at all sites."
        )
    findings = {column.finding for source in sources if source.trust for column in source.columns}
    if "unverified" in findings and "verified" not in findings:
        warnings.append(
            "The shared columns are unverified: there was too little evidence that they mean the same "
            "at every site. More labels or more partners would show it."
        )
    names = np.array(target.study.classes)
    unlabelled = ~np.isin(np.arange(len(names)), target.labels)
    if (taught := unlabelled & advice.classes).any():
        warnings.append(
            f"These classes have no label here, and rest on partners alone: {listed(names[taught])}."
        )
    if not advice.classes.all():
        warnings.append(
            "These classes are not predicted, for they have no label here and the shared columns do not "
            f"show them among the rows: {listed(names[~advice.classes])}. Label a row to bring one in."
        )
    return tuple(warnings)


def send_verdicts(partners: Partners, audit: Audit) -> None:
    verdicts = {
        source.name: Verdict(weight=source.weight, reason=ReasonCode[(*source.flags, "sound")[0].upper()])
        for source in audit.sources
        if source.status != "absent"
    }
    partners.exchange(audit.rounds + 1, verdicts)
