"""The words and figures that the page and the terminal share."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from fedcwan.common.text import one_line
from fedcwan.server.audit import (
    DOWN_WEIGHTED_UNDER,
    Audit,
    RoundRecord,
    Scores,
    SourceAudit,
    Status,
    Truth,
    status_of,
)

# What a reader must see comes first.
STATUSES: tuple[Status, ...] = ("excluded", "down-weighted", "absent", "used")
SCORES = ("Accuracy", "Balanced accuracy", "AUROC")
BY_ROUND = {
    "trust": "Trust",
    "conditional_weight": "Conditional weight",
    "weight": "Weight",
    "divergence": "Divergence",
}
LIMITS = f"Under {DOWN_WEIGHTED_UNDER} is down-weighted, and an excluded partner has no influence."
ANSWERS = {
    "helped": "Yes, they helped.",
    "no difference": "No difference.",
    "hurt": "No, they hurt.",
    "cannot tell": "Cannot tell.",
}
_MOST_LISTED = 30


def short(name: str, most: int = 60) -> str:
    """Keeps both ends, since long names tend to differ at one of them."""
    name, tail = one_line(name), most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


def count(number: int, thing: str, things: str | None = None) -> str:
    return f"{number:,} {thing if number == 1 else things or thing + 's'}"


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(map(short, names[:_MOST_LISTED]))
    return shown if len(names) <= _MOST_LISTED else f"{shown} and {len(names) - _MOST_LISTED:,} more"


def weight(value: float) -> str:
    """Never rounded across the limit of a status."""
    if 0 < value < 0.01:
        return "<0.01"
    return f"{value if status_of(round(value, 2)) == status_of(value) else round(value, 2) - 0.01:.2f}"


def figure(value: float | None, decimals: int = 2) -> str:
    return "n/a" if value is None else f"{value:z.{decimals}f}"


def points(value: float) -> str:
    return f"{value:+.1f}" if round(value, 1) else "0.0"


def round_figure(record: RoundRecord, field: str) -> str:
    return weight(record.weight) if field == "weight" else figure(getattr(record, field), 3)


def in_order(sources: Iterable[SourceAudit]) -> list[SourceAudit]:
    return sorted(sources, key=lambda source: (STATUSES.index(source.status), not source.flags))


def tally(sources: Iterable[SourceAudit]) -> str:
    counts = Counter(source.status for source in sources)
    return ", ".join(f"{counts[status]} {status}" for status in get_args(Status) if counts[status])


def accuracy(audit: Audit) -> str:
    if (found := audit.accuracy) is None:
        cause = "this method holds out no labels" if is_pooled(audit) else "too few rows have labels"
        return f"There is no estimate of accuracy, because {cause}."
    return (
        f"An estimated {found.estimate:.0f}% of the predictions are right; "
        f"at least {math.floor(found.lower_bound)}%, with {found.confidence:.0%} confidence."
    )


def bridge(audit: Audit) -> str:
    """What the rounds taught."""
    if (found := audit.bridge) is None:
        return "The rounds taught no threshold or interaction of the shared columns."
    return (
        "The partners also taught thresholds and interactions of the shared columns, which make up "
        f"{found.share:.0%} of the variation in the model's log odds."
    )


def is_pooled(audit: Audit) -> bool:
    return audit.method != "federated"


def bound(source: SourceAudit) -> str:
    """Its privacy bound."""
    if source.epsilon is not None:
        return f"ε = {source.epsilon:g}"
    return "none: exact statistics" if source.sent else "nothing sent"


def truth_rows(truth: Truth, *, has_sources: bool) -> list[list[str]]:
    """A name, then one figure for each of SCORES."""

    def figures(run: Scores) -> list[float | None]:
        return [run.accuracy, run.balanced_accuracy, run.auroc]

    def line(name: str, run: Scores) -> list[str]:
        return [name, *(figure(score, 1) for score in figures(run))]

    def change(name: str, other: Scores) -> list[str]:
        # Of the figures as shown, so that the column adds up.
        pairs = zip(figures(truth.with_partners), figures(other), strict=True)
        return [
            name,
            *("n/a" if a is None or b is None else points(round(a, 1) - round(b, 1)) for a, b in pairs),
        ]

    if not has_sources:
        return [line("Alone", truth.with_partners)]
    lines = [line("With partners", truth.with_partners)]
    if truth.alone:
        lines += [line("Alone", truth.alone), change("Difference", truth.alone)]
    if exact := truth.without_noise:
        lines += [line("With partners, without noise", exact), change("Effect of the noise", exact)]
    return lines


def column_findings(source: SourceAudit) -> tuple[tuple[str, str], ...]:
    """Each finding that occurs, with its columns."""
    groups = {
        finding: [column.name for column in source.columns if column.finding == finding]
        for finding in ("dropped", "unverified", "verified")
    }
    return tuple((finding, listed(names)) for finding, names in groups.items() if names)
