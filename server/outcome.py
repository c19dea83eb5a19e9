"""What a method gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.messages import Verdict
from fedcwan.server.audit import Audit
from fedcwan.server.model import Model


@dataclass(frozen=True)
class Outcome:
    # The target's rows by the study's classes.
    probabilities: Floats
    model: Model
    audit: Audit
    # Unlabelled rows, the one most worth labelling first.
    label_next: Ints | None = None
    # What each source that stayed to the end is told.
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
