"""The result that a source gets back: the other sites' statistics, pooled as if they were one site's.

Only statistics that are private, or that their site has agreed to pass on, go in, and the weights come from
those alone. A figure that only one other source stands behind gets noise, so that none is its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints
from fedcwan.common.bridge import Bridge
from fedcwan.common.data.shared_codes import are_wide
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import (
    MAX_CODE,
    MAX_NOISE,
    MAX_ROW_COUNT,
    AnySummary,
    NoisySummary,
    PooledResult,
    Summary,
    Verdict,
)
from fedcwan.common.study import Study
from fedcwan.server.learning.bridge import Measurement
from fedcwan.server.learning.noise import shown_classes, shows_rows
from fedcwan.server.learning.views import Moments, nearest_covariance
from fedcwan.server.trust.skill import skill_of
from fedcwan.server.trust.vetting import Vetted

# Stands for no noise, where 0 would mean that nothing was measured.
EXACT = 1e-3
ALIGNMENTS = 5


@dataclass(frozen=True)
class _Part:
    # None for the target.
    name: str | None
    summary: AnySummary
    # Its places are indices into the study's codes.
    moments: Moments

    @property
    def sites(self) -> int:
        """The target has chosen to return a result, so its own figures need no company."""
        return 2 if self.name is None else 1


class _Sums:
    """Sites' class means, weighted by their precision. Taking a site out costs as little as putting it in."""

    def __init__(self, sites: Sequence[Moments], shape: tuple[int, int]) -> None:
        self._sites, self._shape = sites, shape
        self._errors = [np.mean(1 / own.counts) + _noise_of(own) for own in sites]
        self._offsets = [np.zeros(len(own.places)) for own in sites]
        # Each site centres its means on its own mix of classes.
        for _ in range(ALIGNMENTS):
            self._add_up()
            means = self.without(None)[0]
            self._offsets = [
                (means[np.ix_(own.classes, own.places)] - own.means).mean(axis=0) for own in sites
            ]
        self._add_up()

    def _add_up(self) -> None:
        self._total = reduce(np.add, map(self._part, range(len(self._sites))))

    def _part(self, at: int) -> Floats:
        own, errors, part = self._sites[at], self._errors[at], np.zeros((3, *self._shape))
        weights = 1 / (errors + DEFAULTS.privacy.site_error)
        values = weights * (own.means + self._offsets[at]), weights, weights**2 * errors
        for table, cells in zip(part, values, strict=True):
            table[np.ix_(own.classes, own.places)] = cells
        return part

    def without(self, at: int | None) -> tuple[Floats, Floats]:
        """Returns the other sites' means and the variance of each, both with shape (classes, places)."""
        sums, weights, errors = self._total - (0 if at is None else self._part(at))
        return sums / np.maximum(weights, 1e-9), errors / np.maximum(weights, 1e-9) ** 2


class Pooling:
    def __init__(
        self, study: Study, vetted: Vetted, bridge: Measurement | None, own: AnySummary | None, secret: int
    ) -> None:
        """`own` is the target's summary. The `secret` seeds the noise, which reruns must not average away."""
        self._secret = secret
        parts = [_part(None, own, own.classes, own.codes)] if own else []
        for name, source in vetted.sources.items():
            if name in vetted.offers and not source.lacks_signal:
                usable, codes = vetted.offers[name]
                parts.append(_part(name, source.summary, usable.classes, codes))
            elif source.is_believed:
                parts.append(_part(name, source.summary, source.class_counts[0], np.arange(0)))
        parts = [part for part in parts if _may_be_pooled(part)]
        # Wide features are scaled in one way under a bound, and in another without.
        are_raw = [isinstance(p.summary, NoisySummary) and are_wide(study, p.summary.codes) for p in parts]
        self._is_standardised = not any(are_raw)
        self._parts = [part for part, is_raw in zip(parts, are_raw, strict=True) if is_raw == any(are_raw)]
        self._shape = len(study.classes), 1 + max((p.moments.places.max(initial=0) for p in parts), default=0)
        self._sums = _Sums([part.moments for part in self._parts], self._shape) if self._parts else None
        # The second bridge was chosen with these very rows and the target's, so only the first is passed on.
        self._bridge = bridge.test if bridge and bridge.signals else None

    def result_for(self, name: str, verdict: Verdict) -> Verdict:
        """Returns the `verdict` as it is, if no other site can be pooled."""
        others = [part for part in self._parts if part.name != name]
        counts, sites = np.zeros((2, self._shape[0]))
        behind = np.zeros(self._shape, dtype=np.int16)
        for part in others:
            counts[part.moments.classes] += part.moments.counts
            sites[part.moments.classes] += part.sites
            behind[np.ix_(part.moments.classes, part.moments.places)] += part.sites
        if self._sums is None or len(classes := np.flatnonzero(sites)) < 2:
            return verdict
        codes, counts = np.flatnonzero(behind[classes].all(axis=0)), counts[classes]
        own = next((at for at, part in enumerate(self._parts) if part.name == name), None)
        means, errors = (table[np.ix_(classes, codes)] for table in self._sums.without(own))
        rng = np.random.default_rng([self._secret, *name.encode()])
        cells, sizes = rng.standard_normal(self._shape), rng.standard_normal(self._shape[0])[classes]
        blur = errors * (behind[np.ix_(classes, codes)] < 2)
        means, errors = means + np.sqrt(blur) * cells[np.ix_(classes, codes)], errors + blur
        counts = (counts + np.sqrt(counts) * sizes * (sites[classes] < 2)).clip(1)
        skills = np.array([skill_of(part.summary) for part in others]).clip(-MAX_NOISE, MAX_NOISE)
        rows = [part.moments.counts.sum() for part in others]
        fields = {
            "classes": classes,
            "row_counts": counts.clip(1, MAX_ROW_COUNT).astype(np.int32),
            "count_noise": min(np.sqrt(sum(part.moments.count_noise for part in others)) + EXACT, MAX_NOISE),
            "skill": np.average(skills[:, 0].clip(0, 1), weights=rows).round(1),
            "skill_score": np.round(skills[:, 1].sum() / np.sqrt(len(others))),
            "similarity": _similarity(others, classes),
            "codes": codes,
            "code_means": (means - counts @ means / counts.sum()).clip(-MAX_CODE, MAX_CODE),
            "sum_noise": _as_noise(errors.mean(axis=0), counts),
            "covariance": np.zeros((0, 0)),
            "covariance_noise": 0.0,
            **self._units([part.name for part in others], classes, counts),
        }
        on_wire = {key: _on_wire(value) for key, value in fields.items()}
        return PooledResult(**verdict.model_dump(), is_standardised=self._is_standardised, **on_wire)

    def _units(self, names: Sequence[str | None], classes: Ints, counts: Floats) -> dict[str, Any]:
        """Pools the sites that have all of some units: a mean of a rule needs those of its linear units."""
        known = self._bridge.moments if self._bridge else {}
        sites = [own for name, own in known.items() if name in names and np.isin(classes, own.classes).all()]
        groups = [
            (np.array(places), [own for own in sites if np.isin(places, own.places).all()])
            for places in sorted({tuple(own.places.tolist()) for own in sites})
        ]
        bridge, means, noise = Bridge.empty(), np.zeros((len(classes), 0)), np.zeros(0)
        within: Floats = np.zeros((0, 0))
        if self._bridge and (groups := [group for group in groups if len(group[1]) >= 2]):
            places, sites = max(
                groups, key=lambda own: len(own[0]) * sum(site.counts.sum() for site in own[1])
            )
            sites = [
                s.on_codes(np.isin(s.places, places)).on_classes(np.isin(s.classes, classes)) for s in sites
            ]
            weights = np.array([1 / (np.mean(1 / own.counts) + _noise_of(own).mean()) for own in sites])
            weights /= weights.sum()
            bridge = self._bridge.units.bridge.take(places)
            means = np.tensordot(weights, [own.means for own in sites], 1).clip(-1e3, 1e3)
            noise = np.sqrt(weights**2 @ [_noise_of(own) for own in sites] / np.mean(counts**-2))
            if all(own.within is not None for own in sites):
                within = np.tensordot(weights, np.array([own.within for own in sites]), 1).clip(-1, 1)
            counts = counts * np.mean(1 / counts) / (weights**2 @ [np.mean(1 / own.counts) for own in sites])
        return PooledResult.fields_for(bridge) | {
            "units": np.arange(bridge.width),
            "unit_rows": float(counts.sum()) * bool(bridge.width),
            "unit_means": means,
            "unit_noise": noise.clip(max=MAX_NOISE),
            "unit_covariance": within,
        }


def _part(name: str | None, summary: AnySummary, classes: Ints, codes: Ints) -> _Part:
    rows: Flags = shown_classes(summary) & np.isin(summary.classes, classes)
    counts, means = summary.row_counts.astype(float), summary.code_means.astype(float)
    moments = Moments(summary.classes, counts, summary.codes, means, None)
    columns = np.isin(summary.codes, codes)
    if isinstance(summary, NoisySummary):
        noise = np.square(summary.sum_noise, dtype=float)
        moments = replace(moments, sum_noise=noise, count_noise=summary.count_noise**2)
        columns &= noise > 0
    return _Part(name, summary, moments.on_classes(rows).on_codes(columns))


def _may_be_pooled(part: _Part) -> bool:
    summary = part.summary
    is_allowed = summary.may_be_pooled if isinstance(summary, Summary) else shows_rows(summary)
    return is_allowed and len(part.moments.classes) > 1


def _noise_of(moments: Moments) -> Floats:
    """Returns the variance that privacy noise adds to a class's mean, at each place."""
    noise = np.zeros(len(moments.places)) if moments.sum_noise is None else moments.sum_noise
    return np.asarray(noise * np.mean(moments.counts**-2))


def _as_noise(errors: Floats, counts: Floats) -> Floats:
    """Returns the noise in a class's sum that would give means of so many rows these variances."""
    return np.asarray(
        np.sqrt((errors - np.mean(1 / counts)).clip(0) / np.mean(counts**-2)).clip(EXACT, MAX_NOISE)
    )


def _similarity(parts: Sequence[_Part], classes: Ints) -> Floats:
    total, mass = np.zeros((2, len(classes), len(classes)))
    for part in parts:
        _, ours, theirs = np.intersect1d(classes, part.summary.classes, return_indices=True)
        total[np.ix_(ours, ours)] += (
            part.moments.counts.sum() * part.summary.similarity[np.ix_(theirs, theirs)]
        )
        mass[np.ix_(ours, ours)] += part.moments.counts.sum()
    nearest = nearest_covariance(np.round(total / np.maximum(mass, 1), 1))
    return np.asarray(nearest / max(np.abs(nearest).max(), 1))


def _on_wire(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return float(value)
    return value.astype(np.int32 if value.dtype.kind == "i" else np.float32)
