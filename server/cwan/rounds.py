"""The training rounds: the server sends its networks and the bridge, and learns from the class means."""

from collections.abc import Callable, Mapping

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.bridge import BRIDGES, Bridge
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import AnySummary, ClassMeans, PrivateSummary
from fedcwan.server.cwan.embeddings import Embedded, SharedEmbedding
from fedcwan.server.cwan.layers import first_bridge, next_bridge
from fedcwan.server.cwan.training import SharedNetworks
from fedcwan.server.learning.bridge import Measurement
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Teacher
from fedcwan.server.learning.units import Inputs, TargetUnits
from fedcwan.server.roster import Roster
from fedcwan.server.trust.standing import weigh

# Given a round, a new bridge and whether rows chose it, returns those two as an earlier run had them, if any.
BridgeMemory = Callable[[int, Bridge, bool], tuple[Bridge, bool]]


class Rounds:
    def __init__(
        self,
        target: Target,
        teacher: Teacher,
        roster: Roster,
        summaries: Mapping[str, AnySummary],
        seeds: tuple[np.random.Generator, np.random.Generator],
        device: str,
        memory: BridgeMemory | None,
    ) -> None:
        """Of the `seeds`, the first starts the networks and the second draws the bridge."""
        self._target, self._teacher, self._roster, self._rng = target, teacher, roster, seeds[1]
        self._summaries = dict(summaries)
        # A private site can afford its first bridges only, so a later run has to send it the same.
        self._memory = memory if any(isinstance(own, PrivateSummary) for own in summaries.values()) else None
        self._inputs = Inputs.of(target.sampled, target.study) if target.can_bridge else None
        self.standing = weigh(target, teacher, summaries)
        self._spared = self._not_needed()
        self.measurement: Measurement | None = None
        self._bridge = Bridge.empty()
        # Each site's class means by its own layer, as last sent.
        self._replies: dict[str, ClassMeans] = {}
        n_classes = len(target.study.classes)
        self._networks = SharedNetworks(
            target.rows.shape[1], n_classes, bool(target.shared), seeds[0], device
        )
        self.target_means: Floats
        self.embedded: dict[str, Embedded]
        self._train()

    def run(self, number: int) -> None:
        chosen_by = self._choose_bridge(number) if number <= BRIDGES else None
        whole, plain = map(self._networks.request, (self._bridge, Bridge.empty()))
        replies = self._roster.ask(number, lambda name: plain if name in self._spared else whole, ClassMeans)
        for name, reply in list(replies.items()):
            if not np.array_equal(reply.classes, self._summaries[name].classes):
                self._roster.dismiss(name, f"Its classes in round {number} were not those of its summary.")
                del replies[name]
        revoked = self._summaries.keys() & self._roster.dismiss_revoked()
        for name in revoked:
            del self._summaries[name]
            replies.pop(name, None)
        self._replies |= replies
        was_bridged = bool(self.measurement and self.measurement.signals)
        is_measured = number <= BRIDGES and self._measure(replies, chosen_by)
        if revoked or (is_measured and (was_bridged or (self.measurement and self.measurement.signals))):
            self.standing = weigh(self._target, self._teacher, self._summaries, self.measurement)
        shares = self._train()
        self._roster.record_round(
            number, self.embedded, self.standing.vetted.sources, self.target_means, shares
        )

    def _not_needed(self) -> set[str]:
        """Returns the sites that get no bridge, for larger ones suffice. One without clear signal does."""
        names = set(self.standing.vetted.clear) & set(self.standing.weighing.taught_by)
        rows = {name: self._summaries[name].row_counts.sum(dtype=float) for name in sorted(names)}
        order = sorted(rows, key=rows.__getitem__, reverse=True)
        needed = np.searchsorted(np.cumsum([rows[name] for name in order]), DEFAULTS.bridge.enough_rows) + 1
        return set(order[max(int(needed), DEFAULTS.bridge.enough_sites) :])

    def _choose_bridge(self, number: int) -> Measurement | None:
        """Returns the measurement that chose the bridge, if it is not a random one."""
        vetted, taught_by = self.standing.vetted, self.standing.weighing.taught_by
        # An excluded source has no say, unless the linear codes show nothing clear at any site.
        offering = [
            self._summaries[name]
            for name in (taught_by if set(vetted.clear) & set(taught_by) else vetted.offers)
        ]
        if self._inputs is None or not offering:
            self._bridge = Bridge.empty()
            return None
        study, last = self._target.study, self.measurement
        worth = last.worth(taught_by) if last and last.signals else None
        if last and worth is not None:
            self._bridge = next_bridge(last.units.bridge, worth, study, offering, self._rng)
        else:
            self._bridge = first_bridge(study, self._inputs.measures, offering, self._rng)
        is_chosen = worth is not None
        if self._memory:
            self._bridge, is_chosen = self._memory(number, self._bridge, is_chosen)
        return last if is_chosen else None

    def _measure(self, replies: Mapping[str, ClassMeans], chosen_by: Measurement | None) -> bool:
        if self._inputs is None or not any(reply.unit_means.any() for reply in replies.values()):
            return False
        units = TargetUnits(self._bridge, self._inputs, self._target.sampled.values)
        if moments := self.standing.on_bridge(units, replies):
            self.measurement = Measurement(units, moments, len(self._target.study.classes), chosen_by)
        return bool(moments)

    def _train(self) -> Floats:
        """Trains the networks, sets the class means of all sites, and returns the target's class shares."""
        target, lesson, sources = self._target, self.standing.lesson, self.standing.vetted.sources
        n_classes = len(target.study.classes)
        soft = np.full((len(target.labels), n_classes), 1 / n_classes, np.float32)
        soft = self._teacher.soft_labels(lesson) if lesson else soft
        shared, bridged = None, self.measurement
        if target.shared:
            shared = SharedEmbedding(
                [target.shared.values, *([bridged.units.values] if bridged else [])], soft
            )
        self.embedded = {}
        for name in sources.keys() & self._replies.keys():
            reply, means = self._replies[name], self._replies[name].means
            if shared:
                moments = sources[name].offer, bridged.moments.get(name) if bridged else None
                means = np.hstack([means, shared.of(moments, reply.classes)])
            self.embedded[name] = Embedded(reply.classes, means, reply.spreads)
        self.embedded = dict(sorted(self.embedded.items()))
        trusted = [(own, sources[name].trust) for name, own in self.embedded.items() if sources[name].trust]
        self._networks.train(target.rows, shared.rows if shared else None, target.labels, soft, trusted)
        own = soft.T @ self._networks.embed(target.rows) / np.maximum(soft.sum(axis=0), 1e-9)[:, None]
        self.target_means = np.hstack([own, shared.class_means]) if shared else own
        return np.asarray(soft.mean(axis=0))
