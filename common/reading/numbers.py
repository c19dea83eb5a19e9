"""Numbers and dates, as people write them. Arrow does the work on whole arrays of text."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcwan.common.arrays import Flags, Floats
from fedcwan.common.errors import InputError

_PLAIN = r"^[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))$"
_TIME = r"([ T,]+\d{1,2}:\d\d.*)?$"
_YEAR_FIRST = r"^\d{4}[-/.]\d\d?[-/.]\d\d?" + _TIME
_YEAR_LAST = r"^(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?:\d{4}|\d\d)(?:[ T,]+\d{1,2}:\d\d.*)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTH_NAMED = rf"(?i)^(\w+, )?(\d\d?[a-z.]*[ -]?{_MONTH}|{_MONTH} \d\d?[a-z]*)[ ,-]*(\d{{4}}|\d\d){_TIME}"


def matches(texts: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def _either_way(mark: str) -> str:
    """Such as 1,234, where the mark may part thousands or decimals."""
    return rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def _grouped(group: str, decimal: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}([{group}]\d\d)*([{group}]\d{{3}})+([{decimal}]\d*)?$"


def _bare(texts: pa.Array) -> pa.Array:
    """Without spaces, quotes, currency and per cent signs, and with a bookkeeper's minus in front."""
    texts = pc.utf8_normalize(texts, "NFKC")
    for pattern, replacement in (
        (r"""^[\s"'=\p{Cf}]+|[\s"\x00\p{Cf}]+$|\s*[\p{Sc}%]\s*""", ""),
        (r"^[−–]", "-"),
        (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
        (r"[ '’](\d{3})\b", r"\1"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The mark that most of these texts can only be read with, or None if they do not tell."""
    texts = [column.cast(pa.string()) for column in columns if is_text(column)]
    if not texts:
        return None
    cells = _bare(pa.concat_arrays(texts).unique())
    votes = {}
    for mark, other in (".,", ",."):
        as_decimal = matches(cells, rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+| ?\pL+)?$")
        fits = as_decimal | matches(cells, _grouped(other, mark))
        votes[mark] = (fits & ~matches(cells, _either_way(".,"))).sum()
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_padded(cells: pa.Array) -> bool:
    return is_text(cells) and bool(matches(cells[:200], r"^\s*0\d{2,}\s*$").any())


def floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def plain_numbers(texts: pa.Array, decimal: str | None) -> Floats:
    """The quick way. It leaves NaN for any text that needs a closer look."""
    if decimal != ".":
        pattern = r"^-?\d+(,\d+)?$" if decimal else r"^-?\d+(\.(\d\d?|\d{4,}))?$"
        return floats(pc.replace_substring(pc.if_else(matches(texts, pattern), texts, None), ",", "."))
    # A cast that fails is slow, so a few cells go first.
    with suppress(pa.ArrowInvalid):
        floats(texts[:50])
        return floats(texts)
    if not matches(texts[:50], r"\d").any():
        return np.full(len(texts), np.nan)
    texts = pc.ascii_trim_whitespace(texts)
    return floats(pc.if_else(pc.match_substring_regex(texts, _PLAIN), texts, None))


def parse_numbers(texts: pa.Array, decimal: str | None) -> Floats:
    """NaN where a text is no number. The decimal mark settles only what can be read both ways."""
    cells = _bare(texts)
    if decimal is None and (unclear := matches(cells, _either_way(".,"))).any():
        raise InputError(
            f"{texts[unclear.argmax()].as_py()!r} can be read with a decimal point or a decimal comma. "
            "Say which the file uses, with --decimal . or --decimal ,"
        )
    decimal = decimal or "."
    group = "," if decimal == "." else "."
    usual = matches(cells, _grouped(group, decimal))
    unusual = matches(cells, _grouped(decimal, group)) & ~matches(cells, _either_way(decimal))
    cells = pc.if_else(usual, pc.replace_substring(cells, group, ""), cells)
    cells = pc.if_else(unusual & ~usual, pc.replace_substring(cells, decimal, ""), cells)
    cells = pc.replace_substring(cells, ",", ".")
    numbers = floats(pc.if_else(matches(cells, _PLAIN), cells, None))
    return np.where(matches(texts, "%"), numbers / 100, numbers)


def look_like_dates(texts: pa.Array) -> Flags:
    return matches(texts, _YEAR_FIRST) | matches(texts, _YEAR_LAST) | matches(texts, _MONTH_NAMED)


def date_order(texts: pa.Array, day_first: bool | None) -> bool | None:
    """Whether the day comes first in dates such as 01/02/2024. None if there are none like that."""
    texts = texts.filter(matches(texts, _YEAR_LAST))
    if not len(texts):
        return day_first
    first, second = map(floats, pc.extract_regex(texts, _YEAR_LAST).flatten())
    against = {True: (second > 12) & (first <= 12), False: (first > 12) & (second <= 12)}
    if day_first is None and against[True].any() != against[False].any():
        return bool(against[False].any())
    if day_first is None and matches(texts, r"^\d+\.").all() and not against[True].any():
        return True
    if day_first is None or against[day_first].any():
        example = texts[0 if day_first is None else against[day_first].argmax()].as_py()
        raise InputError(
            f"the order of day and month is unclear in dates such as {example!r}. "
            "Give --dates day-first or --dates month-first, or write dates as 2024-12-31."
        )
    return day_first


def parse_dates(texts: pa.Array, day_first: bool | None) -> Floats:
    """Days as a spreadsheet counts them, and NaN where a text is no date."""
    import pandas as pd

    days = np.full(len(texts), np.nan)
    year_last = matches(texts, _YEAR_LAST)
    for rows, order in ((year_last, bool(day_first)), (look_like_dates(texts) & ~year_last, False)):
        cells = texts.filter(rows).to_pandas()
        moments = pd.to_datetime(cells, format="mixed", dayfirst=order, utc=True, errors="coerce")
        seconds = moments.dt.tz_localize(None).to_numpy("datetime64[s]")
        days[rows] = (seconds - np.datetime64("1899-12-30")) / np.timedelta64(1, "D")
    return days
