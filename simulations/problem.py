"""What a method is given. It holds no label of a row that is scored."""

from dataclasses import dataclass

from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


@dataclass(frozen=True)
class Problem:
    target: SiteData
    # Sorted by name, so that the order in which they were given changes nothing.
    sources: tuple[SiteData, ...]
    study: Study

    def __post_init__(self) -> None:
        object.__setattr__(self, "sources", tuple(sorted(self.sources, key=lambda source: source.name)))
