"""Which classes resemble which. It is much the same in every feature space, so needs no shared column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedcwan.common.arrays import Floats, Ints, unit_rows
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import AnySummary, NoisySummary

VETTING = DEFAULTS.vetting


@dataclass(frozen=True)
class GeometryFinding:
    # The correlation of its class similarities with the target's; None with too few classes.
    agreement: float | None
    is_scrambled: bool


def target_similarity(rows: Floats, memberships: Floats) -> Floats:
    means = memberships.T @ rows / np.maximum(memberships.sum(axis=0), 1e-6)[:, None]
    directions = unit_rows(means - means.mean(axis=0))
    return directions @ directions.T


def judge_geometry(
    summaries: Mapping[str, AnySummary], target: Floats, target_classes: Ints
) -> dict[str, GeometryFinding]:
    """`target_classes` are those whose place in `target` rests on evidence."""
    n_classes = len(target)
    patterns = {
        name: _pattern(summary.similarity, summary.classes, n_classes) for name, summary in summaries.items()
    }
    own = _pattern(target[np.ix_(target_classes, target_classes)], target_classes, n_classes)
    with_target = {name: _correlation(pattern, own) for name, pattern in patterns.items()}
    # Sources that clearly agree with the target or with the rest show that there is a geometry to find.
    everyone = sum(patterns.values(), own)
    witnesses = [
        pattern
        for name, pattern in patterns.items()
        if max(with_target[name][1], _correlation(pattern, everyone - pattern)[1])
        > np.sqrt(2) * VETTING.significant_score
    ]
    testimony = sum(witnesses, own)
    findings = {}
    for name, (agreement, score) in with_target.items():
        can_judge = len(np.intersect1d(summaries[name].classes, target_classes)) >= VETTING.geometry_classes
        # Noise scrambles a geometry too.
        is_clear = not isinstance(own_summary := summaries[name], NoisySummary) or own_summary.skill > 0.9
        is_scrambled = (
            can_judge
            and is_clear
            and bool(witnesses)
            and max(score, _correlation(patterns[name], testimony)[1]) < VETTING.significant_score
        )
        findings[name] = GeometryFinding(agreement, is_scrambled)
    return findings


def _pattern(similarity: Floats, classes: Ints, n_classes: int) -> Floats:
    """The standardised similarity of each pair of classes, and 0 for a pair that is not known."""
    pattern = np.zeros((n_classes, n_classes))
    if len(classes) > 3:
        pairs = ~np.eye(len(classes), dtype=bool)
        # One very alike pair must not decide the matter.
        values = np.tanh((similarity - similarity[pairs].mean()) / (2 * similarity[pairs].std() + 1e-9))
        pattern[np.ix_(classes, classes)] = (values - values[pairs].mean()) * pairs
    return pattern / (float(np.linalg.norm(pattern)) + 1e-12)


def _correlation(first: Floats, second: Floats) -> tuple[float | None, float]:
    """Over the pairs that both know, and the same in standard deviations of what a scrambled map gives."""
    both = (first != 0) & (second != 0)
    if both.sum() < 12:
        return None, 0.0
    correlation = float(
        first[both] @ second[both] / np.linalg.norm(first[both]) / np.linalg.norm(second[both])
    )
    return correlation, correlation * float(np.sqrt(both.sum() / 2))
