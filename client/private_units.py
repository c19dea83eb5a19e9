"""A private source's class means of the bridge's units, from the part of its budget that the summary left."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fedcwan.client.bridge_means import UnitMeans
from fedcwan.client.privacy import Budget, Noise
from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.bridge import Bridge
from fedcwan.common.data.ranks import Ranks
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.deployment.store import from_blob, to_blob
from fedcwan.common.messages import PrivateSummary

BLOCK_ROWS = 4096


class Reserve(NamedTuple):
    """What a release keeps for the rounds. It comes from noisy histograms, and stays at the site."""

    # Of the whole budget, for each of so many bridges.
    share: float
    bridges: int
    # The inputs of the site's measures, and their values in made-up rows.
    ranks: Ranks
    typical: Floats

    def to_bytes(self) -> bytes:
        return to_blob(self.share, self.bridges, self.typical, *self.ranks)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        share, bridges, typical, *ranks = from_blob(stored)
        return cls(float(share), int(bridges), Ranks(*ranks), typical)


@dataclass(frozen=True)
class PrivateUnits:
    summary: PrivateSummary
    reserve: Reserve | None
    measures: Ints
    # Of one row of each person.
    values: Floats
    labels: Ints
    noise: Noise
    # By each bridge's digest. This is what the reserve has been spent on.
    measured: dict[str, UnitMeans] = field(default_factory=dict)

    def __call__(self, bridge: Bridge, rng: np.random.Generator) -> UnitMeans:
        """Returns the same for the same bridge, and zeros once the reserve is spent."""
        units, key = bridge.units_within(self.measures), bridge.digest
        blank = UnitMeans.blank(units, len(self.summary.classes))
        is_new = len(units) and key not in self.measured
        if is_new and self.reserve and len(self.measured) < self.reserve.bridges:
            means, noise = self._measure(bridge.take(units), self.reserve, rng)
            self.measured[key] = blank._replace(unit_means=means, unit_noise=noise)
        return self.measured.get(key, blank)

    def _measure(self, bridge: Bridge, reserve: Reserve, rng: np.random.Generator) -> tuple[Floats, Floats]:
        measures, bridge = bridge.compact()
        places = np.searchsorted(self.measures, measures)
        ranks, typical = reserve.ranks.take(places), bridge(reserve.typical[:, places])
        # Halfway to equal spreads, so that a rule that few rows meet gets less noise, and stays short.
        centre, scales = typical.mean(axis=0), np.sqrt(typical.std(axis=0) + 0.03)
        bound = DEFAULTS.privacy.row_length * np.sqrt((typical.var(axis=0) / scales**2).sum() + 1e-6)
        counts = self.summary.row_counts.astype(float)
        # Each row is drawn by itself, so no row changes whether another is.
        rates = np.minimum(DEFAULTS.bridge.private_rows / len(counts) / counts, 1)
        drawn = np.flatnonzero(rng.random(len(self.labels)) < rates[self.labels])

        def blocks() -> Iterator[tuple[Floats, Ints]]:
            for rows in np.array_split(drawn, len(drawn) // BLOCK_ROWS + 1):
                yield (bridge(ranks(self.values[rows])) - centre) / scales, self.labels[rows]

        budget = Budget(self.summary.epsilon, self.noise)
        sums = budget.class_sums(blocks(), (len(counts), bridge.width), float(bound), reserve.share)
        means = centre + scales * sums.values / (rates * counts)[:, None]
        return means.clip(-1e3, 1e3).astype(np.float32), (sums.noise * scales).astype(np.float32)
