"""Sorts sources into camps that agree on the shared columns, and decides which camps the target follows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedcwan.common.arrays import Ints
from fedcwan.common.messages import ReasonCode
from fedcwan.common.reading.names import listed
from fedcwan.common.study import Study
from fedcwan.server.evidence.contrasts import Contrasts, pool, sameness
from fedcwan.server.evidence.findings import Findings, blame_classes, pooled_contrasts
from fedcwan.server.evidence.shared_rows import SharedRows
from fedcwan.server.evidence.vetting import (
    COLUMN_FAULT_ODDS,
    column_odds,
    label_odds,
    misplaced_classes,
    name_odds,
    structure_odds,
)

# Log odds, before any evidence, against a partner's classes being wrong.
CLASS_FAULT_ODDS = 3.0
# What each partner adds to its camp's log odds against a camp that it contradicts.
MEMBER_ODDS = 2.5


@dataclass
class Camp:
    """Its members stand or fall together, so a weak one shares in the evidence for the others."""

    members: list[Findings]
    contrasts: Contrasts
    # Log odds from the target's rows and labels: that the names mean the same, and the classes are right.
    same_names: float = 0.0
    right_classes: float = 0.0
    is_reversed: bool = False


def followed_camps(
    sources: Sequence[Findings], shared: SharedRows, study: Study, labels: Ints, own: Contrasts | None
) -> list[Camp]:
    """The members of the other camps are given their faults. `own` are the target's contrasts."""
    prior = name_odds(study.shared_columns)
    camps = _form(sources, prior)
    for camp in camps:
        _test(camp, shared, labels)
    camps.sort(key=lambda camp: -camp.same_names - camp.right_classes / 2 - MEMBER_ODDS * len(camp.members))
    followed: list[Camp] = []
    for camp in camps:
        leaders = pooled_contrasts([source for leader in followed for source in leader.members])
        _judge(camp, prior, leaders, own, study)
        if camp.members[0].contrasts is not None:
            followed.append(camp)
    return followed


def _form(sources: Sequence[Findings], prior: float) -> list[Camp]:
    camps: list[Camp] = []
    for source in sorted(sources, key=lambda source: -source.trust):
        if source.contrasts is None:
            continue
        odds = [sameness(source.contrasts, camp.contrasts) for camp in camps]
        if odds and max(odds) + prior > 0:
            camp = camps[int(np.argmax(odds))]
            camp.members.append(source)
            camp.contrasts = pool([camp.contrasts, source.contrasts], [1.0, 1.0])
        else:
            camps.append(Camp([source], source.contrasts))
    return camps


def _test(camp: Camp, shared: SharedRows, labels: Ints) -> None:
    variants = [(camp.contrasts, 0.0)]
    if shared.has_own_meanings and len(np.unique(shared.columns[camp.contrasts.known.any(axis=0)])) > 3:
        # One flipped column can hide the agreement of all others. Picking the worst has its price.
        odds = column_odds(shared, camp.contrasts, None, labels)
        if odds.min() + COLUMN_FAULT_ODDS < 0:
            variants.append((camp.contrasts.only(odds > odds.min()), COLUMN_FAULT_ODDS + 1))
    results = []
    for contrasts, price in variants:
        following, opposing = label_odds(shared.log_likelihoods(contrasts), labels)
        results.append((structure_odds(shared, contrasts) + following - price, following, opposing))
    camp.same_names, following, opposing = max(results)
    camp.right_classes = following - float(np.logaddexp(opposing, 0) - np.log(2))
    camp.is_reversed = opposing > CLASS_FAULT_ODDS


def _judge(camp: Camp, prior: float, leaders: Contrasts | None, own: Contrasts | None, study: Study) -> None:
    names = camp.same_names + prior
    classes = camp.right_classes + CLASS_FAULT_ODDS + len(camp.members) / 2
    moved: Ints = np.arange(0)
    if leaders is not None and (rivalry := sameness(camp.contrasts, leaders)) < 0:
        names += max(rivalry, -2 * MEMBER_ODDS)
        moved = misplaced_classes(camp.contrasts, leaders)
    elif own is not None and min(names, classes) < 0:
        moved = misplaced_classes(camp.contrasts, own)
    # Only the classes can be at fault where the columns hang together as the contrasts say.
    is_contradicted = classes < 0 and (camp.is_reversed or camp.same_names - camp.right_classes > 3)
    for source in camp.members:
        if leaders is not None and len(moved):
            blame_classes(source, moved, study, is_hopeless=True)
        elif is_contradicted:
            pair = study.classes if len(study.classes) == 2 else [study.classes[index] for index in moved]
            cause = (
                f"the classes {listed(pair)} look swapped" if len(pair) == 2 else "its classes look mixed up"
            )
            source.fault(ReasonCode.CONTRADICTED, f"The target's own labels contradict it: {cause}.")
        elif min(names, classes) < 0:
            source.contrasts = None
            sentence = (
                "Its shared columns do not behave like the target's of the same names, and were dropped."
            )
            source.fault(ReasonCode.COLUMNS_DISAGREE, sentence, factor=0.5)
