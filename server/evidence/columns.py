"""Decides whose shared columns the target follows, and how far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedcwan.common.arrays import Floats, Ints, one_hot, softmax, standardised
from fedcwan.common.messages import ReasonCode
from fedcwan.common.study import Study
from fedcwan.server.audit import ColumnFinding
from fedcwan.server.evidence.contrasts import Contrasts, cosine, pool, sameness, without
from fedcwan.server.evidence.findings import Findings
from fedcwan.server.evidence.shared_rows import SharedRows
from fedcwan.server.evidence.vetting import (
    column_odds,
    label_odds,
    misplaced_classes,
    name_odds,
    structure_odds,
)

# Log odds, before any evidence, against a partner's classes being wrong and against one column being so.
CLASS_FAULT_ODDS = 3.0
COLUMN_FAULT_ODDS = 2.0
# What each partner adds to its camp's log odds against a camp that it contradicts.
MEMBER_ODDS = 2.5
LEAST_RELEVANCE = 0.3


@dataclass
class _Camp:
    """Sources that agree with each other. They stand or fall together."""

    members: list[Findings]
    contrasts: Contrasts
    # Log odds from the target's rows and labels, that the names mean the same and that the classes are right.
    same_names: float = 0.0
    right_classes: float = 0.0
    is_reversed: bool = False


def pooled_contrasts(sources: Sequence[Findings]) -> Contrasts | None:
    """Each source counts with the square of its trust."""
    parts = [source.contrasts for source in sources if source.contrasts is not None]
    weights = [source.trust**2 for source in sources if source.contrasts is not None]
    return pool(parts, np.divide(weights, max(weights)).tolist()) if parts else None


@dataclass(frozen=True)
class ColumnJudge:
    shared: SharedRows
    study: Study
    labels: Ints
    # The soft labels that the target reaches alone, if it can.
    alone: Floats | None

    def judge(self, sources: Mapping[str, Findings]) -> None:
        offers = {name: source.contrasts for name, source in sources.items() if source.contrasts is not None}
        counts = one_hot(self.labels, len(self.study.classes)).sum(axis=0)
        own = None if self.alone is None else self.shared.contrasts(self.alone, counts)
        verified: set[int] = set()
        followed: list[Findings] = []
        for camp in self._camps([sources[name] for name in offers]):
            if self._judge_camp(camp, followed, own):
                followed += camp.members
                has_witness = own is not None or len(camp.members) > 1
                if has_witness and camp.same_names + (len(camp.members) > 1) > 2:
                    verified.update(map(id, camp.members))
        whole = (
            pool([offers[name] for name in offers if _among(sources[name], followed)], [1.0] * len(followed))
            if followed
            else None
        )
        for name, offer in offers.items():
            source, odds = sources[name], None
            others = whole if source.contrasts is None or whole is None else without(whole, offer)
            others = others if others is not None and others.known.any() else None
            self._note_agreement(source, offer, others, own)
            if source.contrasts is not None:
                self._judge_classes(source, offer, others, own, len(followed) - 1)
            if source.contrasts is not None and self._can_judge_columns:
                odds = column_odds(self.shared, source.contrasts, others, self.labels)
                self._drop_columns(source, source.contrasts, odds + COLUMN_FAULT_ODDS < 0)
            source.columns = self._column_findings(source, offer, id(source) in verified, odds)
        self._weigh_relevance([source for source in followed if source.contrasts is not None])

    def _camps(self, sources: list[Findings]) -> list[_Camp]:
        """The most credible camp first."""
        prior = name_odds(self.study.shared_columns)
        camps: list[_Camp] = []
        for source in sorted(sources, key=lambda source: -source.trust):
            assert source.contrasts is not None
            odds = [sameness(source.contrasts, camp.contrasts) for camp in camps]
            if odds and max(odds) + prior > 0:
                camp = camps[int(np.argmax(odds))]
                camp.members.append(source)
                camp.contrasts = pool([camp.contrasts, source.contrasts], [1.0, 1.0])
            else:
                camps.append(_Camp([source], source.contrasts))
        for camp in camps:
            self._test(camp)
        return sorted(
            camps,
            key=lambda camp: -camp.same_names - camp.right_classes / 2 - MEMBER_ODDS * len(camp.members),
        )

    def _test(self, camp: _Camp) -> None:
        variants = [(camp.contrasts, 0.0)]
        if (
            self._can_judge_columns
            and len(np.unique(self.shared.columns[camp.contrasts.known.any(axis=0)])) > 3
        ):
            # One flipped column can hide the agreement of all others. Picking the worst has its price.
            odds = column_odds(self.shared, camp.contrasts, None, self.labels)
            if odds.min() + COLUMN_FAULT_ODDS < 0:
                variants.append((camp.contrasts.only(odds > odds.min()), COLUMN_FAULT_ODDS + 1))
        results = []
        for contrasts, price in variants:
            following, opposing = label_odds(self.shared.log_likelihoods(contrasts), self.labels)
            results.append((structure_odds(self.shared, contrasts) + following - price, following, opposing))
        camp.same_names, following, opposing = max(results)
        camp.right_classes = following - float(np.logaddexp(opposing, 0) - np.log(2))
        camp.is_reversed = opposing > CLASS_FAULT_ODDS

    @property
    def _can_judge_columns(self) -> bool:
        return self.shared.is_narrow and not self.study.shared_as_features

    def _judge_camp(self, camp: _Camp, followed: list[Findings], own: Contrasts | None) -> bool:
        leaders = pooled_contrasts(followed)
        names = camp.same_names + name_odds(self.study.shared_columns)
        classes = camp.right_classes + CLASS_FAULT_ODDS + len(camp.members) / 2
        moved: Ints = np.array([], dtype=np.intp)
        if leaders is not None and (rivalry := sameness(camp.contrasts, leaders)) < 0:
            names += max(rivalry, -2 * MEMBER_ODDS)
            moved = misplaced_classes(camp.contrasts, leaders)
        elif own is not None and min(names, classes) < 0:
            moved = misplaced_classes(camp.contrasts, own)
        # Only the classes can be at fault where the columns hang together as the contrasts say.
        is_contradicted = classes < 0 and (camp.is_reversed or camp.same_names - camp.right_classes > 3)
        for source in camp.members:
            if leaders is not None and len(moved):
                self._blame_classes(source, moved, whole_camp=True)
            elif is_contradicted:
                source.fault(ReasonCode.CONTRADICTED, self._contradiction(moved))
            elif min(names, classes) < 0:
                source.contrasts = None
                sentence = "Its shared columns do not behave like the target's of the same names, so all were dropped."
                source.fault(ReasonCode.COLUMNS_DISAGREE, sentence, factor=0.5)
        return camp.members[0].contrasts is not None

    def _contradiction(self, moved: Ints) -> str:
        if len(self.study.classes) == 2 or len(moved) == 2:
            pair = self._named(moved if len(moved) == 2 else np.arange(2))
            return f"The target's own labels contradict it: the classes {pair} look swapped."
        return "The target's own labels contradict it: its classes look scrambled."

    def _judge_classes(
        self,
        source: Findings,
        offer: Contrasts,
        others: Contrasts | None,
        own: Contrasts | None,
        witnesses: int,
    ) -> None:
        """Between two partners that differ, only the target or a third can say which is wrong."""
        references = [others, own] if witnesses < 2 else [others]
        # The target's few labels alone cannot convict a partner of two classes here; its camp was tested on them.
        if references[-1] is not None and (others is not None or len(self.study.classes) > 2):
            votes = [misplaced_classes(offer, reference) for reference in references if reference is not None]
            if len(moved := np.intersect1d(votes[0], votes[-1])) > 1:
                self._blame_classes(source, moved, whole_camp=False)

    def _blame_classes(self, source: Findings, moved: Ints, *, whole_camp: bool) -> None:
        is_hopeless = whole_camp or 2 * len(moved) > len(source.summary.classes)
        if len(moved) == 2:
            sentence = f"Its classes {self._named(moved)} look swapped, judging by the shared columns."
            source.fault(ReasonCode.CLASSES_SWAPPED, sentence, factor=0 if is_hopeless else 0.5)
        elif is_hopeless:
            source.fault(ReasonCode.CLASSES_SCRAMBLED)
        else:
            source.fault(
                ReasonCode.CLASSES_SWAPPED, f"Its classes {self._named(moved)} look mixed up.", factor=0.5
            )
        if source.contrasts is not None:
            source.contrasts = source.contrasts.only(
                ~np.isin(np.arange(len(self.study.classes)), moved)[:, None]
            )

    def _named(self, classes: Ints) -> str:
        return _listed([self.study.classes[index] for index in classes])

    def _drop_columns(self, source: Findings, contrasts: Contrasts, wrong: np.ndarray) -> None:
        if (wrong := wrong & contrasts.known.any(axis=0)).any():
            names = [
                self.study.shared_columns[column].name for column in np.unique(self.shared.columns[wrong])
            ]
            kept = contrasts.only(~wrong)
            source.contrasts = kept if kept.known.any() else None
            verb = "column {} disagrees with the other evidence and was"
            verb = verb if len(names) == 1 else "columns {} disagree with the other evidence and were"
            source.fault(ReasonCode.COLUMNS_DISAGREE, f"Its {verb.format(_listed(names))} dropped.")

    def _column_findings(
        self, source: Findings, offer: Contrasts, is_verified: bool, odds: Floats | None
    ) -> tuple[ColumnFinding, ...]:
        offered = offer.known.any(axis=0)
        kept = np.zeros_like(offered) if source.contrasts is None else source.contrasts.known.any(axis=0)
        places = {
            self.study.shared_columns[column].name: self.shared.columns == column
            for column in (() if self.study.shared_as_features else np.unique(self.shared.columns[offered]))
        } or {f"all {np.count_nonzero(offered):,} columns": offered}
        findings = []
        for name, place in places.items():
            is_sure = is_verified and (odds is None or odds[place].max() > 0)
            finding = "dropped" if not kept[place].any() else "verified" if is_sure else "unverified"
            findings.append(ColumnFinding.model_validate({"name": name, "finding": finding}))
        return tuple(findings)

    def _note_agreement(
        self, source: Findings, offer: Contrasts, others: Contrasts | None, own: Contrasts | None
    ) -> None:
        detail = "How far its classes differ on the shared columns as {} do; 1 is full agreement."
        if own is not None:
            source.note(
                "shared columns, against the target", cosine(offer, own), detail.format("the target's")
            )
        if others is not None:
            source.note(
                "shared columns, against partners",
                cosine(offer, others),
                detail.format("the other partners'"),
            )

    def _weigh_relevance(self, sources: list[Findings]) -> None:
        """A source's contrasts are compared with those of the target's rows, labelled by all partners together."""
        if (whole := pooled_contrasts(sources)) is None:
            return
        memberships = softmax(3 * standardised(self.shared.log_likelihoods(whole)))
        own = self.shared.contrasts(memberships, np.ones(len(self.study.classes)))
        for source in sources:
            assert source.contrasts is not None
            likeness = cosine(source.contrasts, own)
            source.note(
                "relevance", likeness, "How well its class differences fit the target's own rows, up to 1."
            )
            # Beyond this, a better fit says more about the labelling than about the source.
            source.agreement = float(np.clip(likeness or 0, 0.01, 0.9))
        ratios = [source.agreement**2 / (1 - source.agreement**2) for source in sources]
        for source, ratio in zip(sources, np.divide(ratios, max(ratios)).tolist(), strict=True):
            relevance = max(ratio, LEAST_RELEVANCE)
            source.trust *= relevance
            if relevance < 0.6:
                source.fault(ReasonCode.LESS_RELEVANT)


def _among(source: Findings, sources: Sequence[Findings]) -> bool:
    return any(source is other for other in sources)


def _listed(names: Sequence[str]) -> str:
    shown = [f'"{name}"' for name in names[:4]] + [f"{len(names) - 4} more"] * (len(names) > 4)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
