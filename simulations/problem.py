"""What a method is given. It holds no label of a row that is scored."""

from dataclasses import dataclass

from fedcwan.common.arrays import Floats
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


@dataclass(frozen=True)
class Problem:
    target: SiteData
    # Sorted by name, so that the order in which they were given changes nothing.
    sources: tuple[SiteData, ...]
    study: Study
    # What the user knows of the target's class shares; NaN where a share is to be learnt.
    class_shares: Floats | None = None
    # Each source's privacy bound; None for exact statistics.
    epsilon: float | None = None
    # Off only in an ablation, where a private source spends its whole budget on its summary.
    has_reserve: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "sources", tuple(sorted(self.sources, key=lambda source: source.name)))
