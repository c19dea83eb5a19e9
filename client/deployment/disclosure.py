"""Spells out a message for a person, field by field from the schema, and keeps the log of what was sent."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path

import numpy as np

from fedcwan.common.errors import StudyError
from fedcwan.common.messages import Header, Payload
from fedcwan.common.study import Study
from fedcwan.common.text import one_line

LOG_FILE = "sent.log"
# What a terminal shows of a large table.
_BRIEF_ROWS, _BRIEF_COLUMNS = 40, 6


def code_names(study: Study) -> list[str]:
    values = [
        column.name if category is None else f"{column.name} = {category}"
        for column in study.shared_columns
        for category in column.categories or [None]
    ]
    gaps = [f"{column.name} is empty" for column in study.shared_columns]
    return [*values, *gaps, *(f"{name}, bend" for name in values)]


def fields_of(kind: type[Payload] | type[Header]) -> dict[str, str]:
    return {name: field.description or "" for name, field in kind.model_fields.items()}


def spell_out(payload: Payload, study: Study, *, brief: bool = False) -> Iterator[str]:
    """Numbers keep every digit. Names come from the study: only their indices are in the message."""
    names = code_names(study)
    codes = [names[index] for index in getattr(payload, "codes", ())]
    labels = {
        "study class": list(study.classes),
        "class": [study.classes[index] for index in getattr(payload, "classes", ())],
        "code": codes,
        "paired code": codes,
        "unit": (units := [f"unit {index}" for index in getattr(payload, "units", ())]),
        "paired unit": units,
    }
    specs = payload.specs()
    for name, meaning in fields_of(type(payload)).items():
        value = getattr(payload, name)
        if name not in specs:
            shown = f"{value.value}, {value.name}" if isinstance(value, Enum) else value
            yield f"{name} ({meaning}): {shown}"
        elif not value.size:
            yield f"{name} ({meaning}): none"
        else:
            yield f"{name} ({meaning})"
            axes = zip(specs[name].axes, value.shape, strict=True)
            *outer, rows = [labels.get(axis) or list(map(str, range(length))) for axis, length in axes]
            yield from _table(
                value.reshape(-1, len(rows)).T, rows, outer[0] if len(outer) == 1 else [], brief
            )


def _table(values: np.ndarray, rows: Sequence[str], columns: Sequence[str], brief: bool) -> Iterator[str]:
    shown = values[:_BRIEF_ROWS, :_BRIEF_COLUMNS] if brief else values
    cells = [[one_line(name), *row] for name, row in zip(rows, shown.astype(str).tolist(), strict=False)]
    if columns:
        cells.insert(0, ["", *map(one_line, columns[: shown.shape[1]])])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for name, *row in cells:
        yield "  ".join(["  ", name.ljust(widths[0]), *map(str.rjust, row, widths[1:])])
    if shown.size < values.size:
        yield f"    ... and {values.size - shown.size:,} more values, which --out saves."


def logged_statistics(folder: Path) -> Counter[str]:
    """Returns how many different messages of each kind with statistics the log holds."""
    text = (folder / LOG_FILE).read_bytes() if (folder / LOG_FILE).is_file() else b""
    # An entry's first two lines hold its time and its nonce.
    entries = (
        re.match(rb".* UTC: (\w*Summary|ClassMeans), .*\n.*\n((?s:.*))", own) for own in text.split(b"\n== ")
    )
    return Counter(kind.decode() for kind, _ in {(entry[1], entry[2].strip()) for entry in entries if entry})


def log_message(folder: Path, study: Study, header: Header, payload: Payload, size: int) -> None:
    """On the disk before the message leaves, so nothing can leave unlogged."""
    lines = [
        f"== {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC: {type(payload).__name__}, {size} bytes",
        ", ".join(f"{name} {value}" for name, value in header),
        *spell_out(payload, study),
    ]
    path = folder / LOG_FILE
    try:
        with path.open("a", encoding="utf-8") as log:
            log.write("\n" + "\n".join(lines) + "\n")
            log.flush()
            os.fsync(log.fileno())
    except OSError as error:
        raise StudyError(
            f"Could not write to {path} ({error.strerror}), so the reply was not sent. "
            "See that the disk has room, then repeat the command."
        ) from None
