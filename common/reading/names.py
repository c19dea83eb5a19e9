"""When two spellings name the same column, class or category."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:\.0*|,00?)?", re.ASCII)
_EXPONENT = re.compile(r"[+-]?\d\.\d+e[+-]?\d{1,2}", re.ASCII | re.IGNORECASE)
# A hyphen or point that joins words is a space. A sign, as in "A-" or "-1", and a range, as in "1-2", stay.
_JOINT = re.compile(r"(?<=[^\W\d])[-.](?=\w)|(?<=\d)[-.](?=[^\W\d])|(?<=\w)\.$|_")
_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_PLAIN_MARKS = str.maketrans("‐‑‒–—−‘’“”", "------''\"\"")

GAP_WORDS = frozenset(
    {"", "na", "n/a", "nan", "nat", "<na>", "null", "(null)", "\\n", "?", ".", "--", "#n/a", "#value!"}
    | {"#div/0!", "#ref!", "#name?", "#num!", "#null!"}
)
# Stands for all of a column's rare categories in a model, and so for any that it does not name.
OTHER = "(rare categories)"
ANY_GAP = GAP_WORDS | {"-"}
TRUTH = dict.fromkeys(("yes", "y", "true", "t", "1"), 1) | dict.fromkeys(("no", "n", "false", "f", "0"), 0)


def tidy(text: str) -> str:
    """The text as it is shown: no stray spaces, quotes or invisible marks, and 1.0 as 1."""
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].strip()
    if _EXPONENT.fullmatch(text):
        return number_text(float(text))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


@lru_cache(maxsize=1 << 16)
def name_key(text: str) -> str:
    """Equal for spellings that differ in case, spacing or the way in which words are joined."""
    text = tidy(unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)).casefold()
    if _WHOLE_NUMBER.fullmatch(text) and len(text) < 100:
        return str(int(text))
    return _SPACE.sub("", " ".join(_JOINT.sub(" ", text).split())) or text


def number_text(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def gap_keys(keys: Iterable[str]) -> frozenset[str]:
    """The keys that mean "not recorded" among these. A dash does, unless it stands beside a plus."""
    return GAP_WORDS if "+" in keys else ANY_GAP


def renamed(names: Iterable[str], new_names: Mapping[str, str]) -> list[str]:
    by_key = {name_key(old): new for old, new in new_names.items()}
    return [new_names.get(name) or by_key.get(name_key(name), name) for name in names]


def find_all(wanted: Iterable[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted name stands: the same spelling, else the only one with the same key."""
    exact = {name: index for index, name in reversed(list(enumerate(names)))}
    by_key: dict[str, int | None] = {}
    for name, index in exact.items():
        by_key[name_key(name)] = None if name_key(name) in by_key else index
    return [exact[name] if name in exact else by_key.get(name_key(name)) for name in wanted]


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, which stays short however many or long they are."""
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 40 else text[:37] + "...") for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def close_name(name: str, names: Sequence[str]) -> str | None:
    by_key = {name_key(other): other for other in names}
    close = difflib.get_close_matches(name_key(name), by_key, n=1, cutoff=0.75)
    return by_key[close[0]] if close else None


def suggestion(name: str, names: Sequence[str]) -> str:
    """A sentence that follows "there is no such column"."""
    close = close_name(name, names)
    return f"Did you mean {close!r}?" if close else f"The columns are {listed(names, 20)}."
