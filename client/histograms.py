"""A table's codes at a private site, from noisy histograms of its columns.

Units are unknown, so a number is first counted on a logarithmic grid, and bins that hold much are split.
Its code is then its bin's rank, which noise in far, empty bins can hardly move.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedcwan.client.privacy import Budget
from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.data.ranks import INDICATOR, MIDDLE, Ranks, Steps, mid_ranks
from fedcwan.common.data.shared_codes import SharedVariables
from fedcwan.common.defaults import DEFAULTS

PRIVACY = DEFAULTS.privacy
# Small whole numbers are often codes or counts, and get bins of their own.
WHOLE_NUMBERS = np.arange(6.0)
_POWERS = 4.0 ** np.arange(-10, 22)
GRID = np.unique(np.concatenate([-_POWERS, _POWERS, WHOLE_NUMBERS, np.nextafter(WHOLE_NUMBERS, np.inf)]))
PARTS = 8
SPLITS = 4
# The rows of the made-up table that the histograms describe.
TYPICAL_ROWS = 320


@dataclass
class _Histogram:
    """Of one column. The last bin holds its gaps."""

    # Its places among the site's measures.
    measures: slice
    # Between a number's bins; None for categories, whose bins are those of the study and one for any other.
    edges: Floats | None
    counts: Floats

    def bins(self, values: Floats) -> Ints:
        own = values[:, self.measures]
        if self.edges is None:
            bins = np.where(own.any(axis=1), own.argmax(axis=1), own.shape[1])
        else:
            bins = np.searchsorted(self.edges, own[:, 0], side="right")
        return np.where(np.isnan(own[:, 0]), len(self.counts) - 1, bins)

    @property
    def is_single(self) -> Flags:
        """Of each bin: whether it holds one value, and so cannot be split."""
        if self.edges is None:
            return np.ones(len(self.counts), dtype=bool)
        return np.concatenate(
            [[False], np.nextafter(self.edges[:-1], np.inf) >= self.edges[1:], [False, True]]
        )

    def crowded(self, noise: float) -> Ints:
        most = max(PRIVACY.crowded_share * self.counts[:-1].sum(), PARTS * noise)
        return np.flatnonzero((self.counts > most)[1:-2] & ~self.is_single[1:-2]) + 1

    def split(self, crowded: Ints) -> "_Histogram":
        assert self.edges is not None
        inner = np.linspace(self.edges[crowded - 1], self.edges[crowded], PARTS + 1)[1:-1]
        repeats = np.where(np.isin(np.arange(len(self.counts)), crowded), PARTS, 1)
        return replace(self, edges=np.sort(np.append(self.edges, inner)), counts=self.counts.repeat(repeats))

    def coded(self, bins: Ints) -> Floats:
        """Returns each bin's mid-rank, or its categories' indicators, with shape (rows, measures)."""
        present = self.counts[:-1]
        table: Floats = np.eye(len(present))[:, :-1]
        if self.edges is not None:
            table = mid_ranks(present)[:, None]
        return np.asarray(np.vstack([table, np.full(table.shape[1], np.nan)])[bins])

    def steps(self) -> list[Steps]:
        """Returns the bridge's input for each of its measures."""
        if self.edges is None:
            return [INDICATOR] * (len(self.counts) - 2)
        return [(self.edges, np.append(mid_ranks(self.counts[:-1]), MIDDLE))]

    def typical(self) -> Ints:
        """Returns the bins of evenly spread rows."""
        places = (np.arange(TYPICAL_ROWS) + 0.5) / TYPICAL_ROWS * self.counts.sum()
        return np.asarray(np.searchsorted(self.counts.cumsum()[:-1], places, side="right"))


class RankCoding:
    """Once this is fitted, a row's codes depend on that row alone."""

    def __init__(self, shared: SharedVariables, rows: float, budget: Budget) -> None:
        """`rows` is a noisy count."""
        columns = shared.study.code_columns[shared.measures]
        _, starts, sizes = np.unique(columns, return_index=True, return_counts=True)
        # Whether a column has gaps depends on the rows, so each gets a code for them.
        self._shared = replace(shared, gapped=starts)
        self._histograms = [
            _Histogram(slice(at, at + 1), GRID, np.zeros(len(GRID) + 2))
            if shared.is_number[at]
            else _Histogram(slice(at, at + size), None, np.zeros(size + 2))
            for at, size in zip(starts, sizes, strict=True)
        ]
        self._count(rows, budget)
        typical = self._variables([own.typical() for own in self._histograms])
        self._coding = self._shared.fit(typical)
        variances = self._coding(typical).var(axis=0)
        self._kept = np.flatnonzero(variances > 1e-6)
        # Of each code that seems to vary: its index into the study's codes, and its variance.
        self.indices: Ints = self._coding.indices[self._kept]
        self.variances: Floats = variances[self._kept]

    def __call__(self, rows: slice) -> Floats:
        values = self._shared.values[rows]
        variables = self._variables([own.bins(values) for own in self._histograms])
        return np.asarray(self._coding(variables)[:, self._kept])

    def bridge_inputs(self) -> tuple[Ranks, Floats]:
        """Returns the inputs of all measures, and their values in rows whose columns are independent."""
        steps = [steps for own in self._histograms for steps in own.steps()]
        ranks, rng = Ranks.of(np.arange(len(steps)), steps), np.random.default_rng(0)
        typical = np.hstack([own.coded(rng.permutation(own.typical())) for own in self._histograms])
        return ranks, np.where(np.isnan(typical), ranks.heights[:, -1], typical).astype(np.float32)

    def _variables(self, bins: list[Ints]) -> Floats:
        values = np.hstack([own.coded(at) for own, at in zip(self._histograms, bins, strict=True)])
        return np.asarray(replace(self._shared, values=values).rows(slice(None)))

    def _count(self, rows: float, budget: Budget) -> None:
        values, histograms = self._shared.values, self._histograms

        def share(columns: int, most: float) -> float:
            needed = columns * (budget.noise_at(1) / (PRIVACY.histogram_noise * rows)) ** 2
            return float(np.clip(needed, most / 10, most))

        asked = ((own.bins(values), len(own.counts)) for own in histograms)
        counts, noise = budget.histograms(asked, share(len(histograms), PRIVACY.histogram_share))
        for own, seen in zip(histograms, counts, strict=True):
            # Most of the grid is empty, whereas a single value that is rare can still matter.
            own.counts = seen * (
                seen > np.where(own.is_single, PRIVACY.single_score, PRIVACY.grid_score) * noise
            )
        for _ in range(SPLITS):
            crowded = {at: bins for at, own in enumerate(histograms) if len(bins := own.crowded(noise))}
            if not crowded:
                break
            for at, bins in crowded.items():
                histograms[at] = histograms[at].split(bins)
            asked = ((histograms[at].bins(values), len(histograms[at].counts)) for at in crowded)
            counts, noise = budget.histograms(asked, share(len(crowded), PRIVACY.histogram_share / 3))
            for (at, bins), seen in zip(crowded.items(), counts, strict=True):
                own = histograms[at]
                for start in bins + (PARTS - 1) * np.arange(len(bins)):
                    parts = slice(start, start + PARTS)
                    own.counts[parts] = _with_total(seen[parts], own.counts[start])


def _with_total(counts: Floats, total: float) -> Floats:
    """Returns the nearest counts that are not negative and have that total: a projection on the simplex."""
    ordered = np.sort(counts)[::-1]
    return np.asarray((counts - ((ordered.cumsum() - total) / np.arange(1, len(counts) + 1)).max()).clip(0))
