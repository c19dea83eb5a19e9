"""What the rounds' class means on the bridge show, round by round."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.server.learning.nonlinear import BELIEVED, Effects, UnitPool
from fedcwan.server.learning.units import TargetUnits, UnitView
from fedcwan.server.learning.views import Moments


@dataclass(frozen=True)
class Measurement:
    """The sites' class means on one bridge."""

    units: TargetUnits
    moments: Mapping[str, Moments]
    n_classes: int
    # If this bridge was chosen by an earlier measurement of the same rows, only that one is a fair test.
    chosen_by: "Measurement | None" = None
    _pools: dict[tuple[str, ...], UnitPool] = field(default_factory=dict)

    @cached_property
    def views(self) -> dict[str, UnitView]:
        return {name: self.units.view(own) for name, own in self.moments.items()}

    @property
    def test(self) -> "Measurement":
        return self.chosen_by or self

    def pool(self, names: Collection[str]) -> UnitPool | None:
        if not (known := tuple(name for name in self.views if name in names)):
            return None
        if known not in self._pools:
            self._pools[known] = UnitPool([self.views[name] for name in known], self.n_classes)
        return self._pools[known]

    @cached_property
    def signals(self) -> dict[str, float]:
        """Each site's log odds of such effects, by itself or as the others expect. Empty if none shows."""
        views, pool = self.test.views, self.test.pool(self.test.views)
        # One site of many can pass by chance.
        if (
            pool is None
            or max(pool.odds, max(own.odds for own in views.values()) - np.log(len(views))) < BELIEVED
        ):
            return {}
        expected, shown = pool.agreements
        agreed = (shown - expected / 2).tolist()
        return {name: max(views[name].odds, odds) for name, odds in zip(views, agreed, strict=True)}

    def worth(self, names: Collection[str]) -> Floats | None:
        """Returns each unit's squared z-score, or None if these sites show no effect."""
        pool = self.pool(names)
        return pool.coefficients[1] if pool and pool.odds > BELIEVED else None

    def effects(self, names: Collection[str]) -> Effects | None:
        """Returns what these sites teach, as far as it is significant and they agree on it."""
        test, pool = self.test.pool(names), self.pool(names)
        if test is None or test.odds < BELIEVED or not test.slope:
            return None
        # The sites that showed most may have dropped out since.
        stayed = self.test.pool(self.views.keys() & names)
        if pool is None or stayed is None or stayed.odds < test.odds / 2:
            return Effects.of(self.test.units, test, test.odds, test.slope)
        return Effects.of(self.units, pool, test.odds, test.slope)
