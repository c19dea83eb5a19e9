"""Finds the partners whose classes are swapped, and says when the evidence cannot tell which side that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.consensus import Pool, typical_scale
from fedcwan.server.learning.shares import partners_shares
from fedcwan.server.learning.views import View
from fedcwan.server.trust.odds import Predictive, Swap, share_density, swap_odds

VETTING = DEFAULTS.vetting


@dataclass
class Sides:
    # Each partner's log odds of a swap, against the other sites that are believed.
    odds: dict[str, float] = field(default_factory=dict)
    # Those that other partners outvote, and those that the target's labels contradict.
    swapped: dict[str, Swap] = field(default_factory=dict)
    contradicted: dict[str, Swap] = field(default_factory=dict)
    # Two groups that contradict each other, with as much for one as for the other.
    tie: tuple[Sequence[str], Sequence[str]] | None = None


class _Sites:
    def __init__(
        self, views: Mapping[str, View], labelled: View | None, n_classes: int, by_class: bool
    ) -> None:
        self._views, self._labelled, self._n_classes = views, labelled, n_classes
        self._scale = typical_scale(list(views.values()))
        self._has_shares = labelled is not None and not by_class

    def agreeing(self, names: Sequence[str]) -> tuple[dict[str, Swap], dict[str, Swap]]:
        """Returns those that stay and those that go, when the likeliest swap is taken out until none is."""
        pool, kept, gone = self._pool(names), dict.fromkeys(names, Swap(np.inf, np.arange(0))), {}
        if self._labelled is not None:
            pool.add(self._labelled)
        while suspects := [name for name, swap in kept.items() if swap.odds > 0]:
            for name in suspects:
                pool.add(self._views[name], -1)
                others = [other for other in kept if other != name]
                known = self._classes(others, with_labels=True)
                kept[name] = _swap(self._views[name], pool, known, self._shares(others, with_labels=True))
                pool.add(self._views[name])
            worst = max(suspects, key=lambda name: kept[name].odds)
            if kept[worst].odds > 0 and len(kept) > 1:
                gone[worst] = kept.pop(worst)
                pool.add(self._views[worst], -1)
            else:
                break
        return kept, gone

    def support(self, names: Sequence[str]) -> float:
        """Returns the log probability, up to a constant, that these are right and all others swapped."""
        support = -len(names) * float(np.log(VETTING.fault_probability))
        if (labelled := self._labelled) is None:
            return support
        support += Predictive(labelled, self._pool(names).posterior()).log_density()
        shares = self._shares(names)[labelled.classes]
        return support + (share_density(labelled, shares.clip(1e-3)) if self._has_shares else 0)

    def against_labels(self, names: Sequence[str]) -> Swap | None:
        if self._labelled is None:
            return None
        shares = self._shares(names) if self._has_shares else None
        return _swap(self._labelled, self._pool(names), self._classes(names), shares)

    def against(self, name: str, others: Sequence[str]) -> Swap:
        return _swap(self._views[name], self._pool(others), self._classes(others), self._shares(others))

    def _classes(self, names: Sequence[str], *, with_labels: bool = False) -> list[int]:
        views = [
            *(self._views[name] for name in names),
            *filter(None, [self._labelled if with_labels else None]),
        ]
        return list({index for view in views for index in view.classes.tolist()})

    def _pool(self, names: Sequence[str]) -> Pool:
        pool = Pool(self._views[names[0]].design.shape[1], self._n_classes, self._scale)
        for name in names:
            pool.add(self._views[name])
        return pool

    def _shares(self, names: Sequence[str], *, with_labels: bool = False) -> Floats:
        views = [self._views[name] for name in names]
        views += [self._labelled] if self._labelled and self._has_shares and with_labels else []
        return partners_shares([(view.classes, view.counts, 1.0) for view in views], self._n_classes)


def _swap(view: View, others: Pool, known: list[int], shares: Floats | None) -> Swap:
    """The others can only judge the classes that are `known` to them."""
    if (is_known := np.isin(view.classes, known)).sum() < 2:
        return Swap(float(np.log(VETTING.fault_probability)), np.arange(0))
    return swap_odds(view if is_known.all() else view.on_classes(is_known), others.posterior(), shares)


def take_sides(views: Mapping[str, View], labelled: View | None, n_classes: int, *, by_class: bool) -> Sides:
    """`labelled` is the view of the target's own labelled rows, which may be picked `by_class`."""
    sites = _Sites(views, labelled, n_classes, by_class)
    kept, gone = sites.agreeing(list(views))
    sides = Sides({name: swap.odds for name, swap in (kept | gone).items()}, swapped=gone)
    believed = list(kept)
    if gone:
        rivals = list(sites.agreeing(list(gone))[0])
        lead = sites.support(believed) - sites.support(rivals)
        if abs(lead) < np.log(VETTING.decisive_odds):
            sides.tie = believed, rivals
            sides.swapped = {name: swap for name, swap in gone.items() if name not in rivals}
            return sides
        if lead < 0:
            believed = rivals
            sides.swapped = {name: sites.against(name, rivals) for name in views if name not in rivals}
    if (swap := sites.against_labels(believed)) is not None and swap.odds > 0:
        sides.contradicted = dict.fromkeys(believed, swap)
    return sides
