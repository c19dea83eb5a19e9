"""What is known of one source, gathered step by step."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from fedcwan.common.arrays import Ints
from fedcwan.common.messages import ReasonCode, Summary
from fedcwan.common.reading.names import listed
from fedcwan.common.study import Study
from fedcwan.server.audit import ColumnFinding, Evidence
from fedcwan.server.evidence.contrasts import Contrasts, pool

_EXCLUDING = {
    ReasonCode.IMPLAUSIBLE,
    ReasonCode.NO_SIGNAL,
    ReasonCode.CONTRADICTED,
    ReasonCode.CLASSES_SCRAMBLED,
}


@dataclass(eq=False)
class Findings:
    summary: Summary
    trust: float = 0.0
    # Each fault and its sentence, the gravest first.
    faults: dict[ReasonCode, str] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)
    columns: tuple[ColumnFinding, ...] = ()
    # What is left to use of its shared columns.
    contrasts: Contrasts | None = None
    # From 0 to 1: how far what it offers agrees with the target.
    agreement: float = 0.0

    def fault(self, code: ReasonCode, sentence: str | None = None, *, factor: float = 1.0) -> None:
        self.trust *= 0.0 if code in _EXCLUDING else factor
        entry = {code: sentence or code.sentence}
        if self.trust:
            self.faults |= entry
        else:
            self.faults = entry | {known: text for known, text in self.faults.items() if known != code}
            self.contrasts = None

    def note(self, name: str, value: float | None, detail: str, *, checked: bool = True) -> None:
        self.evidence.append(
            Evidence(
                name=name,
                value=value,
                detail=detail,
                basis="checked by the server" if checked else "the site's own word",
            )
        )


def pooled_contrasts(sources: Iterable[Findings]) -> Contrasts | None:
    """Each source counts with the square of its trust."""
    parts = [(source.contrasts, source.trust**2) for source in sources if source.contrasts is not None]
    if not parts:
        return None
    largest = max(weight for _, weight in parts)
    return pool([part for part, _ in parts], [weight / largest for _, weight in parts])


def blame_classes(source: Findings, moved: Ints, study: Study, *, is_hopeless: bool) -> None:
    """Unless it is hopeless, the source's other classes still count."""
    names = listed([study.classes[index] for index in moved])
    if is_hopeless and len(moved) > 2:
        source.fault(ReasonCode.CLASSES_SCRAMBLED)
    else:
        sentence = f"Its classes {names} look swapped, judging by the shared columns."
        source.fault(ReasonCode.CLASSES_SWAPPED, sentence, factor=0 if is_hopeless else 0.5)
    if source.contrasts is not None:
        source.contrasts = source.contrasts.only(~np.isin(np.arange(len(study.classes)), moved)[:, None])
