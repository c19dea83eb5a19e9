"""What is known of one source, gathered step by step."""

from dataclasses import dataclass, field

import numpy as np

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.messages import AnySummary, NoisySummary, ReasonCode
from fedcwan.server.audit import ColumnFinding, Evidence
from fedcwan.server.learning.noise import shown_classes
from fedcwan.server.learning.views import Moments, View


@dataclass(eq=False)
class Findings:
    summary: AnySummary
    is_believed: bool = True
    # What it reports on the shared columns.
    offer: Moments | None = None
    # What is left to use of its shared columns.
    moments: Moments | None = None
    view: View | None = None
    # Whether its shared columns were tested, and showed no signal.
    lacks_signal: bool = False
    dropped_classes: tuple[int, ...] = ()
    # How many times more than usual it differs from the consensus, as a variance.
    dispersion: float = 1.0
    # The log Bayes factor for its columns' meaning something else than the target's.
    unrelated_factor: float = 0.0
    trust: float = 0.0
    # Each flag and its sentence, the gravest first.
    flags: dict[ReasonCode, str] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)
    columns: tuple[ColumnFinding, ...] = ()

    @property
    def class_counts(self) -> tuple[Ints, Floats]:
        """The classes that are still taken from it, and their rows."""
        kept = shown_classes(self.summary) & ~np.isin(self.summary.classes, self.dropped_classes)
        return self.summary.classes[kept], self.summary.row_counts[kept]

    @property
    def is_private(self) -> bool:
        return isinstance(self.summary, NoisySummary)

    def flag(self, code: ReasonCode, sentence: str | None = None) -> None:
        self.flags[code] = sentence or code.sentence

    def exclude(self, code: ReasonCode, sentence: str | None = None) -> None:
        self.is_believed, self.trust, self.moments, self.view = False, 0.0, None, None
        self.columns = tuple(ColumnFinding(name=own.name, finding="dropped") for own in self.columns)
        self.flags = {code: sentence or code.sentence} | {k: v for k, v in self.flags.items() if k != code}

    def note(self, name: str, value: float | None, detail: str, *, checked: bool = True) -> None:
        self.evidence.append(
            Evidence(
                name=name,
                value=value,
                detail=detail,
                basis="checked by the server" if checked else "the site's own word",
            )
        )
