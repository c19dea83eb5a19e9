"""The page's tables, laid out so that fifty sources take little more room than their names."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from fedcwan.common import messages
from fedcwan.server.audit import Audit, SourceAudit
from fedcwan.server.report import wording

_SHADES = 6

Key = TypeVar("Key")


def grouped(sources: Iterable[SourceAudit], key: Callable[[SourceAudit], Key]) -> dict[Key, list[str]]:
    """The names of the sources that have each key, the rarest first. An empty key is left out."""
    groups: dict[Key, list[str]] = {}
    for source in sources:
        if found := key(source):
            groups.setdefault(found, []).append(source.name)
    return dict(sorted(groups.items(), key=lambda group: len(group[1])))


@dataclass
class Measure:
    """One kind of evidence, across the sources."""

    name: str
    basis: str
    by_source: dict[str, float | None] = field(default_factory=dict)
    # Each wording of what it means, with the sources that it holds for.
    details: dict[str, list[str]] = field(default_factory=dict)


def measures(sources: Iterable[SourceAudit]) -> list[Measure]:
    found: dict[tuple[str, str], Measure] = {}
    for source in sources:
        for item in source.evidence:
            measure = found.setdefault((item.name, item.basis), Measure(item.name, item.basis))
            measure.by_source[source.name] = item.value
            measure.details.setdefault(item.detail, []).append(source.name)
    return sorted(found.values(), key=lambda measure: measure.basis, reverse=True)


def score_names(sources: Iterable[SourceAudit]) -> list[str]:
    return list(dict.fromkeys(name for source in sources for name in source.scores))


def shown_classes(audit: Audit, most: int) -> dict[int, str]:
    """All, or those that the sources with weight tell apart worst."""
    hardness = np.zeros(len(audit.classes))
    for source in audit.sources:
        if source.class_recall:
            # A withheld class becomes NaN, which fmax passes over.
            hardness = np.fmax(hardness, source.weight * (1 - np.array(source.class_recall, dtype=float)))
    chosen = np.argsort(-hardness, kind="stable")[:most].tolist()
    return {index: audit.classes[index] for index in sorted(chosen)}


def heat(
    values: Sequence[float | None], classes: Iterable[int], *, high_is_good: bool
) -> list[tuple[str, str]]:
    """Each cell's text, in hundredths, and its style. The scale is fixed, so small gaps never look large."""

    def cell(value: float | None) -> tuple[str, str]:
        if value is None:
            return "–", "none"
        concern = 1 - value if high_is_good else value
        return f"{100 * value:.0f}", f"h{min(int(concern * _SHADES), _SHADES - 1)}"

    return [cell(values[index]) for index in classes]


@dataclass(frozen=True)
class Message:
    title: str
    fields: list[str]


def _message(title: str, kind: type[messages.Payload] | type[messages.Header]) -> Message:
    return Message(title, [about.description or name for name, about in kind.model_fields.items()])


def outgoing(sources: Sequence[SourceAudit]) -> list[Message]:
    """All that the schema lets these sources send."""
    summaries = {
        True: _message("Summary with noise, once", messages.PrivateSummary),
        False: _message("Exact summary, once", messages.Summary),
    }
    kinds = {source.epsilon is not None for source in sources if source.sent} or {True}
    return [
        *(message for is_private, message in summaries.items() if is_private in kinds),
        _message("Class means, in each round", messages.ClassMeans),
        _message("With every message", messages.Header),
        _message("In place of a reply", messages.Failure),
    ]


def incoming() -> str:
    """All that the schema lets the server send."""
    kinds = messages.TrainRequest, messages.Verdict
    return "; ".join(dict.fromkeys(text for kind in kinds for text in _message("", kind).fields))


def sent(source: SourceAudit) -> tuple[str, str, int]:
    """Its messages in words, its privacy bound, and its bytes."""
    things = {
        messages.PrivateSummary.__name__: ("summary", "summaries"),
        messages.Summary.__name__: ("summary", "summaries"),
        messages.ClassMeans.__name__: ("round of class means", "rounds of class means"),
    }
    counts = Counter(message.message for message in source.sent)
    parts = (wording.count(number, *things.get(name, (name, name))) for name, number in counts.items())
    return ", ".join(parts) or "none that the server accepted", wording.bound(source), source.bytes_sent
