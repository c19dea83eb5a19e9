"""Each source's entry in the audit, from what vetting and weighing found."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.messages import ReasonCode, Summary
from fedcwan.server.audit import SourceAudit, status_of
from fedcwan.server.trust.standing import Standing


def source_audits(
    standing: Standing, conditional: Mapping[str, float], n_classes: int, gain: float | None
) -> dict[str, SourceAudit]:
    """`gain` is what all sources gained together, which is divided among them by their weights."""
    sources, entries = standing.vetted.sources, {}
    applied = {name: source.trust * conditional[name] for name, source in sources.items()}
    largest, total = max(applied.values(), default=0) or 1, sum(applied.values()) or 1
    for name, source in sources.items():
        weight, summary = applied[name] / largest, source.summary
        is_used = status_of(weight) == "used"
        flags = source.flags or ({} if is_used else dict([standing.weighing.why_less(name)]))
        counts = source.class_counts[1] if source.is_private else summary.row_counts
        recall = by_class(summary.recall, summary.classes, n_classes) if isinstance(summary, Summary) else ()
        entries[name] = SourceAudit(
            name=name,
            status=status_of(weight),
            reason=next(iter(flags.values()), ReasonCode.SOUND.sentence),
            weight=weight,
            conditional_weight=conditional[name],
            trust=source.trust,
            rows=int(counts.sum(dtype=np.int64)),
            flags=tuple(code.name.lower() for code in flags),
            evidence=tuple(source.evidence),
            class_recall=recall,
            columns=source.columns,
            approximate_contribution=gain and gain * applied[name] / total,
        )
    return entries


def by_class(values: Floats, classes: Ints, n_classes: int) -> tuple[Any, ...]:
    known = dict(zip(classes.tolist(), values.astype(float).round(4).tolist(), strict=True))
    found = map(known.get, range(n_classes))
    return tuple(tuple(value) if isinstance(value, list) else value for value in found)
