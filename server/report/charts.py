"""Where the marks of the page's charts go. The template draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fedcwan.server.audit import Audit, SourceAudit, Status
from fedcwan.server.report.wording import STATUSES, short

Point = tuple[float, float]

# The plot of a chart by round, inside a picture of 360 by 200.
_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 240, 10, 172
_LINE_HEIGHT, _LETTER_WIDTH = 13, 7
_MOST_NAMED_LINES = 8
_MAP_WIDTH, _MAP_HEIGHT, _MAP_MARGIN = 480, 360, 28
# Relative to a point. Each status has its own shape, so that none depends on colour.
SHAPES: dict[Status, str] = {
    "used": "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "down-weighted": "m0 4l-4-7h8z",
    "excluded": "m-3-3l6 6m0-6l-6 6",
    "absent": "m-3-3h6v6h-6z",
}


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + share * (self.end - self.start), 1)


@dataclass(frozen=True)
class Series:
    source: SourceAudit
    lines: str
    marks: str


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float
    # What it names.
    point: Point


@dataclass(frozen=True)
class RoundChart:
    series: list[Series]
    labels: list[Label]
    x_ticks: dict[int, float]
    y_ticks: dict[str, float]


@dataclass(frozen=True)
class ClassMap:
    height: float
    series: list[Series]
    points: list[tuple[str, Point]]
    labels: list[Label]


def gain_scale(interval: Point) -> Scale:
    """To per cent of the width, with no difference in the middle."""
    reach = max(5.0, *map(abs, interval))
    return Scale(-reach, reach, 12, 88)


def by_round(sources: Sequence[SourceAudit], field: str) -> RoundChart:
    """`sources` all have rounds. The first few are named."""
    records = [record for source in sources for record in source.rounds]
    last = max(record.round for record in records)
    top = 1.0 if field == "weight" else _round_up(max(getattr(record, field) for record in records))
    x, y = Scale(1, last, _LEFT + 14, _RIGHT), Scale(0, top, _BOTTOM, _TOP)
    paths = [[(x(record.round), y(getattr(record, field))) for record in source.rounds] for source in sources]
    series = [
        Series(source, _path(path), _marks(path, source)) for source, path in zip(sources, paths, strict=True)
    ]
    named = sorted(zip(paths[:_MOST_NAMED_LINES], sources, strict=False), key=lambda pair: pair[0][-1][1])
    labels, level = [], -math.inf
    for below, (path, source) in zip(reversed(range(len(named))), named, strict=True):
        # Under the one before, with room left for those still to come.
        level = min(max(path[-1][1], level + _LINE_HEIGHT), _BOTTOM - below * _LINE_HEIGHT)
        labels.append(Label(short(source.name, 15), _RIGHT + 20, round(level, 1), path[-1]))
    return RoundChart(
        series[::-1],
        labels,
        {number: x(number) for number in range(1, last + 1, math.ceil(last / 8))},
        {f"{value:g}": y(value) for value in (0, top / 2, top)},
    )


def class_map(audit: Audit, classes: Iterable[int]) -> ClassMap | None:
    """Each source's class means, tied by a line to the target's. Both axes have one scale."""
    places = audit.target.class_map
    own = {index: place for index in classes if places and (place := places[index])}
    theirs = [
        (source, {index: place for index in own if (place := source.class_map[index])})
        for source in sorted(audit.sources, key=lambda source: STATUSES.index(source.status))
        if source.class_map
    ]
    if not own or not theirs:
        return None
    xs, ys = zip(*own.values(), *(place for _, found in theirs for place in found.values()), strict=True)
    width, height = _MAP_WIDTH - 4 * _MAP_MARGIN, _MAP_HEIGHT - 2 * _MAP_MARGIN
    per_unit = 1 / max((max(xs) - min(xs)) / width, (max(ys) - min(ys)) / height, 1e-9)

    def at(place: Point) -> Point:
        x = _MAP_WIDTH / 2 + (place[0] - (max(xs) + min(xs)) / 2) * per_unit
        return round(x, 1), round(_MAP_MARGIN + (max(ys) - place[1]) * per_unit, 1)

    series = [
        Series(
            source,
            "".join(_path([at(own[index]), at(place)]) for index, place in found.items()),
            _marks(map(at, found.values()), source),
        )
        for source, found in theirs
    ]
    points = [(audit.classes[index], at(place)) for index, place in own.items()]
    return ClassMap(round((max(ys) - min(ys)) * per_unit) + 2 * _MAP_MARGIN, series, points, _beside(points))


def _beside(points: Sequence[tuple[str, Point]]) -> list[Label]:
    """A label for each point that has room for one."""
    boxes = [(x - 5, x + 5, y) for _, (x, y) in points]
    labels = []
    for name, (x, y) in points:
        text = short(name, 20)
        width = len(text) * _LETTER_WIDTH
        for left, level in (
            (x + 11, y),
            (x - 11 - width, y),
            (x - width / 2, y - 15),
            (x - width / 2, y + 15),
        ):
            is_free = all(
                left > end or left + width < start or abs(level - middle) >= _LINE_HEIGHT
                for start, end, middle in boxes
            )
            if is_free and 0 <= left <= _MAP_WIDTH - width:
                boxes.append((left, left + width, level))
                labels.append(Label(text, round(left + width / 2, 1), round(level, 1), (x, y)))
                break
    return labels


def _round_up(value: float) -> float:
    return next((top for top in (0.1, 0.2, 0.5, 1.0, 2.0) if value <= top), math.ceil(value))


def _path(points: Iterable[Point]) -> str:
    return "M" + "L".join(f"{x} {y}" for x, y in points)


def _marks(points: Iterable[Point], source: SourceAudit) -> str:
    return "".join(f"M{x} {y}{SHAPES[source.status]}" for x, y in points)
