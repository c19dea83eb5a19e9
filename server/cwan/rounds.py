"""The training rounds: the server sends its networks and the bridge, and learns from the class means."""

from collections.abc import Callable, Mapping

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.bridge import BRIDGES, Bridge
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

# Given a round and a new bridge, returns the bridge that an earlier run sent in that round, if there was one.
BridgeMemory = Callable[[int, Bridge], Bridge]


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
        replies = self._roster.ask(number, self._networks.request(self._bridge), ClassMeans)
        for name, reply in list(replies.items()):
            if not np.array_equal(reply.classes, self._summaries[name].classes):
                self._roster.dismiss(name, f"Its classes in round {number} were not those of its summary.")
                del replies[name]
        self._replies |= replies
        revoked = [name for name in self._summaries if not self._roster.counts(name)]
        for name in revoked:
            del self._summaries[name]
        was_bridged = bool(self.measurement and self.measurement.signals)
        is_measured = number <= BRIDGES and self._measure(replies, chosen_by)
        if revoked or (is_measured and (was_bridged or (self.measurement and self.measurement.signals))):
            self.standing = weigh(self._target, self._teacher, self._summaries, self.measurement)
        shares = self._train()
        self._roster.record_round(
            number, self.embedded, self.standing.vetted.sources, self.target_means, shares
        )

    def _choose_bridge(self, number: int) -> Measurement | None:
        """Returns the measurement that chose the bridge, if it is not a random one."""
        # An excluded source has no say, unless all are excluded for showing nothing on the linear codes.
        offering = [
            self._summaries[name] for name in self.standing.weighing.taught_by or self.standing.vetted.offers
        ]
        if self._inputs is None or not offering:
            self._bridge = Bridge.empty()
            return None
        study, last = self._target.study, self.measurement
        worth = last.worth(self.standing.weighing.taught_by) if last and last.signals else None
        if last and worth is not None:
            self._bridge = next_bridge(last.units.bridge, worth, study, offering, self._rng)
        else:
            self._bridge = first_bridge(study, self._inputs.measures, offering, self._rng)
        if self._memory:
            self._bridge = self._memory(number, self._bridge)
        return None if worth is None else last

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
