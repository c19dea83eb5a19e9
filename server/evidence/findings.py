"""What is known of one source, gathered step by step."""

from dataclasses import dataclass, field

from fedcwan.common.messages import ReasonCode, Summary
from fedcwan.server.audit import ColumnFinding, Evidence
from fedcwan.server.evidence.contrasts import Contrasts

_EXCLUDING = {
    ReasonCode.IMPLAUSIBLE,
    ReasonCode.NO_SIGNAL,
    ReasonCode.CONTRADICTED,
    ReasonCode.CLASSES_SCRAMBLED,
}


@dataclass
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
        basis = "checked by the server" if checked else "the site's own word"
        self.evidence.append(
            Evidence.model_validate(dict(name=name, value=value, basis=basis, detail=detail))
        )
