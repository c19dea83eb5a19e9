"""Keeps track of the sources through a study: who answers, what each sent, and the weight that each gets."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.losses import conditional_weights, divergences
from fedcwan.common.messages import ClassMeans, PrivateSummary, ReasonCode, Reply, Request, Summary
from fedcwan.server.audit import RoundRecord, SentMessage, SourceAudit, status_of
from fedcwan.server.partners import Absence, Partners
from fedcwan.server.training import spread_over_classes
from fedcwan.server.trust.findings import Findings
from fedcwan.server.trust.weighing import Weighing

Expected = TypeVar("Expected", bound=Reply)


class Roster:
    def __init__(self, partners: Partners) -> None:
        self._partners = partners
        self._absences: dict[str, str] = {}
        self._epsilons: dict[str, float] = {}
        self._sent: defaultdict[str, list[SentMessage]] = defaultdict(list)
        self._rounds: defaultdict[str, list[RoundRecord]] = defaultdict(list)

    def ask(self, round_number: int, request: Request, *expected: type[Expected]) -> dict[str, Expected]:
        """The replies, in the order of the sites' names."""
        asked = {name: request for name in self._partners.names if name not in self._absences}
        replies: dict[str, Expected] = {}
        for name, answer in sorted(self._partners.exchange(round_number, asked).items()):
            if isinstance(answer, Absence):
                self.dismiss(name, answer.reason)
            elif isinstance(answer.reply, expected):
                replies[name] = answer.reply
                if isinstance(answer.reply, PrivateSummary):
                    self._epsilons[name] = answer.reply.epsilon
                self._sent[name].append(
                    SentMessage(round=round_number, message=type(answer.reply).__name__, bytes=answer.size)
                )
        return replies

    def dismiss(self, name: str, reason: str) -> None:
        self._absences[name] = reason

    def record_round(
        self,
        round_number: int,
        replies: Mapping[str, ClassMeans],
        sources: Mapping[str, Findings],
        target_means: Floats,
        shares: Floats,
    ) -> None:
        if not replies:
            return
        means, class_weights = spread_over_classes(list(replies.values()), shares)
        gaps = divergences(*map(torch.as_tensor, (target_means, means, class_weights)))
        trust = np.array([sources[name].trust for name in replies])
        # An excluded source leaves the formula, and is shown the weight that it would have beside the others.
        trusted = gaps[torch.as_tensor(trust > 0)]
        conditional = np.full(len(trust), float(torch.sigmoid(trusted if len(trusted) else gaps).mean()))
        conditional[trust > 0] = conditional_weights(trusted).numpy()
        applied = trust * conditional
        applied /= applied.max() or 1.0
        for name, *values in zip(replies, gaps.tolist(), conditional, trust, applied, strict=True):
            fields = dict(zip(("divergence", "conditional_weight", "trust", "weight"), values, strict=True))
            self._rounds[name].append(RoundRecord(round=round_number, **fields))

    def conditional_weights(self) -> dict[str, float]:
        """Returns those of the last round."""
        return {name: rounds[-1].conditional_weight for name, rounds in self._rounds.items() if rounds}

    def audits(
        self,
        sources: Mapping[str, Findings],
        weighing: Weighing,
        replies: Mapping[str, ClassMeans],
        target_means: Floats,
        gain: float | None,
    ) -> tuple[SourceAudit, ...]:
        credit = {name: self._rounds[name][-1].weight for name in sources}
        return tuple(
            self._absent(name)
            if name in self._absences
            else self._present(name, sources[name], weighing, replies[name], target_means).model_copy(
                update={
                    "approximate_contribution": gain and gain * credit[name] / (sum(credit.values()) or 1)
                }
            )
            for name in self._partners.names
        )

    def _absent(self, name: str) -> SourceAudit:
        return SourceAudit(
            name=name,
            status="absent",
            reason=self._absences[name],
            weight=0,
            conditional_weight=0,
            trust=0,
            epsilon=self._epsilons.get(name),
            bytes_sent=sum(message.bytes for message in self._sent[name]),
            sent=tuple(self._sent[name]),
            rounds=tuple(self._rounds[name]),
        )

    def _present(
        self, name: str, source: Findings, weighing: Weighing, reply: ClassMeans, target_means: Floats
    ) -> SourceAudit:
        last, n_classes, summary = self._rounds[name][-1], len(target_means), source.summary
        gaps = np.square(reply.means - target_means[reply.classes]).sum(axis=1)
        flags = source.flags or ({} if status_of(last.weight) == "used" else dict([weighing.why_less(name)]))
        return SourceAudit(
            name=name,
            status=status_of(last.weight),
            reason=next(iter(flags.values()), ReasonCode.SOUND.sentence),
            weight=last.weight,
            conditional_weight=last.conditional_weight,
            bytes_sent=sum(message.bytes for message in self._sent[name]),
            trust=source.trust,
            epsilon=self._epsilons.get(name),
            rows=int(
                source.class_counts[1].sum() if source.is_private else summary.row_counts.sum(dtype=np.int64)
            ),
            flags=tuple(code.name.lower() for code in flags),
            evidence=tuple(source.evidence),
            rounds=tuple(self._rounds[name]),
            class_recall=_by_class(summary.recall, reply.classes, n_classes)
            if isinstance(summary, Summary)
            else (),
            class_divergence=_by_class(gaps, reply.classes, n_classes),
            class_map=_by_class(on_map(reply.means, target_means), reply.classes, n_classes),
            columns=source.columns,
            sent=tuple(self._sent[name]),
        )


def on_map(means: Floats, target_means: Floats) -> Floats:
    """Places on the two axes along which the target's class means differ most."""
    middle = target_means.mean(axis=0)
    return np.asarray((means - middle) @ np.linalg.svd(target_means - middle, full_matrices=False)[2][:2].T)


def _by_class(values: Floats, classes: Ints, n_classes: int) -> tuple[Any, ...]:
    known = dict(zip(classes.tolist(), values.astype(float).round(4).tolist(), strict=True))
    return tuple(known.get(index) for index in range(n_classes))
