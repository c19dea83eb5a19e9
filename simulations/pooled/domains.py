"""The rows of all sites side by side, as every benchmarked method is given them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from fedcwan.common.arrays import UNLABELLED, Flags, Floats, Ints

if TYPE_CHECKING:
    from fedcwan.simulations.problem import Problem


class Domain(NamedTuple):
    name: str
    # Dense float32 rows of unit length.
    rows: Floats
    # Class indices from 0. Only the target has UNLABELLED rows.
    labels: Ints

    @property
    def labelled(self) -> Flags:
        known: Flags = self.labels != UNLABELLED
        return known


@dataclass(frozen=True)
class Domains:
    """Holds no label of a row that is scored."""

    target: Domain
    sources: tuple[Domain, ...]
    n_classes: int
    # The same sites as they were read, for a method that prepares them in its own way.
    problem: "Problem"

    @property
    def all(self) -> tuple[Domain, ...]:
        return (*self.sources, self.target)


class Method(Protocol):
    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        """A class index for each row of the target."""
