"""What the shared columns say of each source: its classes, its single columns, and its relevance."""

from collections.abc import Sequence

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, one_hot, softmax, standardised
from fedcwan.common.messages import ReasonCode
from fedcwan.common.reading.names import listed
from fedcwan.common.study import Study
from fedcwan.server.audit import DOWN_WEIGHTED_UNDER, ColumnFinding
from fedcwan.server.evidence.camps import followed_camps
from fedcwan.server.evidence.contrasts import Contrasts, cosine, pool, without
from fedcwan.server.evidence.findings import Findings, blame_classes, pooled_contrasts
from fedcwan.server.evidence.shared_rows import SharedRows
from fedcwan.server.evidence.vetting import COLUMN_FAULT_ODDS, column_odds, misplaced_classes

VERIFIED_ODDS = 2.0
LEAST_RELEVANCE = 0.3
_AGREEMENT = "How far its classes differ on the shared columns as {} do; 1 is full agreement."


def judge_columns(
    sources: Sequence[Findings], shared: SharedRows, study: Study, labels: Ints, alone: Floats | None
) -> None:
    """`alone` holds the soft labels that the target reaches by itself, if it can."""
    offers = {source: source.contrasts for source in sources if source.contrasts is not None}
    own = None if alone is None else shared.contrasts(alone, one_hot(labels, len(study.classes)).sum(axis=0))
    camps = followed_camps(sources, shared, study, labels, own)
    camp_of = {source: camp for camp in camps for source in camp.members}
    whole = pool([offers[source] for source in camp_of], [1.0] * len(camp_of)) if camps else None
    for source, offer in offers.items():
        others = without(whole, offer) if whole is not None and source in camp_of else whole
        others = others if others is not None and others.known.any() else None
        if own is not None:
            source.note(
                "shared columns, against the target", cosine(offer, own), _AGREEMENT.format("the target's")
            )
        if others is not None:
            source.note(
                "shared columns, against partners", cosine(offer, others), _AGREEMENT.format("the others'")
            )
        is_sure = np.zeros(len(shared.measures), dtype=bool)
        if camp := camp_of.get(source):
            _judge_classes(source, offer, others, own, len(camp_of) - 1, study)
            has_company = len(camp.members) > 1
            is_sure[:] = (has_company or own is not None) and camp.same_names + has_company > VERIFIED_ODDS
        if source.contrasts is not None and shared.has_own_meanings:
            odds = column_odds(shared, source.contrasts, others, labels)
            is_sure &= odds > 0
            _drop(source, source.contrasts, odds + COLUMN_FAULT_ODDS < 0, shared, study)
        source.columns = _column_findings(source, offer, is_sure, shared, study)
    _weigh_relevance(sources, shared)


def _judge_classes(
    source: Findings,
    offer: Contrasts,
    others: Contrasts | None,
    own: Contrasts | None,
    witnesses: int,
    study: Study,
) -> None:
    # Between two partners that differ, only the target or a third can say which is wrong.
    judge = others if witnesses > 1 else own
    # With two classes, the test of its camp has drawn all that can be drawn from the target's labels.
    if judge is None or (others is None and len(study.classes) == 2):
        return
    moved = np.intersect1d(misplaced_classes(offer, judge), misplaced_classes(offer, others or judge))
    if len(moved) > 1:
        blame_classes(source, moved, study, is_hopeless=2 * len(moved) > len(source.summary.classes))


def _drop(source: Findings, contrasts: Contrasts, wrong: Flags, shared: SharedRows, study: Study) -> None:
    if (wrong := wrong & contrasts.known.any(axis=0)).any():
        names = [study.shared_columns[column].name for column in np.unique(shared.columns[wrong])]
        kept = contrasts.only(~wrong)
        source.contrasts = kept if kept.known.any() else None
        sentence = f"It disagrees with the other evidence on {listed(names)}, which is not taken from it."
        source.fault(ReasonCode.COLUMNS_DISAGREE, sentence)


def _column_findings(
    source: Findings, offer: Contrasts, is_sure: Flags, shared: SharedRows, study: Study
) -> tuple[ColumnFinding, ...]:
    offered = offer.known.any(axis=0)
    kept = np.asarray(offered & False if source.contrasts is None else source.contrasts.known.any(axis=0))
    columns = np.unique(shared.columns[offered])
    places = {f"all {len(columns):,} columns": offered}
    if shared.has_own_meanings:
        places = {study.shared_columns[column].name: shared.columns == column for column in columns}
    return tuple(
        ColumnFinding(
            name=name,
            finding="dropped"
            if not kept[place].any()
            else "verified"
            if is_sure[place].any()
            else "unverified",
        )
        for name, place in places.items()
    )


def _weigh_relevance(sources: Sequence[Findings], shared: SharedRows) -> None:
    """Compares each source's contrasts with those of the target's rows, as all partners label them."""
    if (whole := pooled_contrasts(sources)) is None:
        return
    own = shared.contrasts(
        softmax(3 * standardised(shared.log_likelihoods(whole))), np.ones(len(whole.values))
    )
    signal_to_noise = {}
    for source in sources:
        if source.contrasts is not None:
            likeness = cosine(source.contrasts, own)
            source.note(
                "relevance", likeness, "How well its class differences fit the target's rows, up to 1."
            )
            # Beyond 0.9, a better fit says more about the labelling than about the source.
            source.agreement = float(np.clip(likeness or 0, 0.01, 0.9))
            signal_to_noise[source] = source.agreement**2 / (1 - source.agreement**2)
    best = max(signal_to_noise.values())
    for source, ratio in signal_to_noise.items():
        source.trust *= max(ratio / best, LEAST_RELEVANCE)
        if ratio < DOWN_WEIGHTED_UNDER * best:
            source.fault(ReasonCode.LESS_RELEVANT)
