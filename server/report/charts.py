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
_LABEL_OFFSETS = [
    (side * across, down) for across, down in ((14, 0), (10, -18), (10, 18), (30, 0)) for side in (1, -1)
]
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
    """`sources` all have rounds. Their lines are named only if they are few."""
    records = [record for source in sources for record in source.rounds]
    last = max(record.round for record in records)
    top = 1.0 if field == "weight" else _round_up(max(getattr(record, field) for record in records))
    x, y = Scale(1, last, _LEFT + 14, _RIGHT), Scale(0, top, _BOTTOM, _TOP)
    paths = [[(x(record.round), y(getattr(record, field))) for record in source.rounds] for source in sources]
    series = [
        Series(source, _path(path), _marks(path, source)) for source, path in zip(sources, paths, strict=True)
    ]
    ends = sorted((path[-1][::-1], source.name) for path, source in zip(paths, sources, strict=True))
    named = ends if len(ends) <= _MOST_NAMED_LINES else []
    labels, level = [], -math.inf
    for below, ((end_y, end_x), name) in zip(reversed(range(len(named))), named, strict=True):
        # Under the one before, with room left for those still to come.
        level = min(max(end_y, level + _LINE_HEIGHT), _BOTTOM - below * _LINE_HEIGHT)
        labels.append(Label(short(name, 15), _RIGHT + 16, round(level, 1), (end_x + 4, end_y)))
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
    middle, top = (max(xs) + min(xs)) / 2, max(ys)

    def at(place: Point) -> Point:
        x = _MAP_WIDTH / 2 + (place[0] - middle) * per_unit
        return round(x, 1), round(_MAP_MARGIN + (top - place[1]) * per_unit, 1)

    series = [
        Series(
            source,
            "".join(_path([at(own[index]), at(place)]) for index, place in found.items()),
            _marks(map(at, found.values()), source),
        )
        for source, found in theirs
    ]
    points = [(audit.classes[index], at(place)) for index, place in own.items()]
    labels = _beside(points, [at(place) for place in zip(xs, ys, strict=True)])
    return ClassMap(round((max(ys) - min(ys)) * per_unit) + 2 * _MAP_MARGIN, series, points, labels)


def _beside(points: Sequence[tuple[str, Point]], marks: Sequence[Point]) -> list[Label]:
    """A label for each point that has room for one, where it hides the fewest marks."""
    # Each is a left end, a right end and a level.
    taken = [(x - 5, x + 5, y) for _, (x, y) in points]
    labels = []
    for name, (x, y) in points:
        text = short(name, 20)
        choices = []
        for across, down in _LABEL_OFFSETS:
            end = x + across + math.copysign(len(text) * _LETTER_WIDTH, across)
            (left, right), level = sorted((x + across, end)), y + down
            is_free = all(left > b or right < a or abs(level - c) >= _LINE_HEIGHT for a, b, c in taken)
            if is_free and left >= 0 and right <= _MAP_WIDTH:
                hidden = sum(left - 3 < a < right + 3 and abs(level - b) < 9 for a, b in marks)
                label = Label(text, round(x + across, 1), round(level, 1), (x, y))
                choices.append((hidden, label, (left, right, level)))
        if choices:
            _, label, box = min(choices, key=lambda choice: choice[0])
            labels.append(label)
            taken.append(box)
    return labels


def _round_up(value: float) -> float:
    return next((top for top in (0.1, 0.2, 0.5, 1.0, 2.0) if value <= top), math.ceil(value))


def _path(points: Iterable[Point]) -> str:
    return "M" + "L".join(f"{x} {y}" for x, y in points)


def _marks(points: Iterable[Point], source: SourceAudit) -> str:
    return "".join(f"M{x} {y}{SHAPES[source.status]}" for x, y in points)
