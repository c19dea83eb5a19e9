"""What a method gives back."""

from dataclasses import dataclass

from fedcwan.common.arrays import Floats, Ints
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
