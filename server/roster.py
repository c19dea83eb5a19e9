"""Keeps track of the sources through a study: who answers, what each sent, and the weight that each gets."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import numpy as np
import torch

from fedcwan.common.arrays import Floats
from fedcwan.common.losses import conditional_weights, divergences
from fedcwan.common.messages import PrivateSummary, Reply, Request
from fedcwan.server.audit import RoundRecord, SentMessage, SourceAudit
from fedcwan.server.cwan.embeddings import Embedded
from fedcwan.server.cwan.training import spread_over_classes
from fedcwan.server.partners import REVOKED, Absence, Partners
from fedcwan.server.trust.entries import by_class, source_audits
from fedcwan.server.trust.findings import Findings
from fedcwan.server.trust.standing import Standing

Expected = TypeVar("Expected", bound=Reply)


class Roster:
    def __init__(self, partners: Partners) -> None:
        self._partners = partners
        self._absences: dict[str, str] = {}
        self._epsilons: dict[str, float] = {}
        self._sent: defaultdict[str, list[SentMessage]] = defaultdict(list)
        self._rounds: defaultdict[str, list[RoundRecord]] = defaultdict(list)

    def ask(
        self, round_number: int, request: Callable[[str], Request], *expected: type[Expected]
    ) -> dict[str, Expected]:
        """Returns the replies to each site's `request`, in the order of their names."""
        asked = {name: request(name) for name in self._partners.names if name not in self._absences}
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

    def is_present(self, name: str) -> bool:
        return name not in self._absences

    def dismiss_revoked(self) -> Collection[str]:
        """Returns the sites whose keys are revoked. What they sent before must not be used either."""
        self._absences |= dict.fromkeys(revoked := self._partners.revoked, REVOKED)
        return revoked

    def record_round(
        self,
        round_number: int,
        replies: Mapping[str, Embedded],
        sources: Mapping[str, Findings],
        target_means: Floats,
        shares: Floats,
    ) -> None:
        if not replies:
            return
        means, class_weights = spread_over_classes(list(replies.values()), shares)
        gaps = divergences(*map(torch.as_tensor, (target_means, means, class_weights)))
        trust = np.array([sources[name].trust for name in replies])
        # An excluded source must not move the others' weights, so it is only placed on their line.
        is_trusted = trust > 0 if trust.any() else np.ones(len(trust), dtype=bool)
        squashed, conditional = torch.sigmoid(gaps).numpy(), np.zeros(len(trust))
        conditional[is_trusted] = weights = conditional_weights(gaps[torch.as_tensor(is_trusted)]).numpy()
        excess = squashed[~is_trusted] - squashed[is_trusted].mean()
        conditional[~is_trusted] = (weights.mean() - excess / max(len(weights) - 1, 1)).clip(0, 1)
        applied = trust * conditional
        applied /= applied.max() or 1.0
        for name, *values in zip(replies, gaps.tolist(), conditional, trust, applied, strict=True):
            fields = dict(zip(("divergence", "conditional_weight", "trust", "weight"), values, strict=True))
            self._rounds[name].append(RoundRecord(round=round_number, **fields))

    def conditional_weights(self) -> dict[str, float]:
        """Returns those of the last round. A site that answered in none gets the mean of the others'."""
        known = {name: rounds[-1].conditional_weight for name, rounds in self._rounds.items() if rounds}
        usual = float(np.mean(list(known.values()) or 0.5))
        return dict.fromkeys(self._partners.names, usual) | known

    def audits(
        self, standing: Standing, embedded: Mapping[str, Embedded], target_means: Floats, gain: float | None
    ) -> tuple[SourceAudit, ...]:
        entries = source_audits(standing, self.conditional_weights(), len(target_means), gain)
        for name, own in embedded.items():
            gaps = np.square(own.means - target_means[own.classes]).sum(axis=1)
            places = {"class_divergence": gaps, "class_map": on_map(own.means, target_means)}
            placed = {key: by_class(values, own.classes, len(target_means)) for key, values in places.items()}
            entries[name] = entries[name].model_copy(update=placed)
        return tuple(self._with_history(name, entries.get(name)) for name in self._partners.names)

    def _with_history(self, name: str, entry: SourceAudit | None) -> SourceAudit:
        absence = self._absences.get(name)
        history: dict[str, Any] = {
            "epsilon": self._epsilons.get(name),
            "bytes_sent": sum(message.bytes for message in self._sent[name]),
            "sent": tuple(self._sent[name]),
            "rounds": tuple(self._rounds[name]),
        }
        if entry is None:
            history |= {"weight": 0, "conditional_weight": 0, "trust": 0}
            return SourceAudit(name=name, status="absent", reason=self._absences[name], **history)
        if absence:
            kept = "Its summary is still used." if entry.weight else "Its summary was still judged."
            history |= {"dropped_out": absence, "reason": f"{entry.reason} {absence} {kept}"}
        return entry.model_copy(update=history)


def on_map(means: Floats, target_means: Floats) -> Floats:
    """Places on the two axes along which the target's class means differ most."""
    middle = target_means.mean(axis=0)
    return np.asarray((means - middle) @ np.linalg.svd(target_means - middle, full_matrices=False)[2][:2].T)
