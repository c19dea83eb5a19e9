"""Decides what a column is: numbers, yes or no, dates, categories, or nothing to learn from."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from fedcwan.common.arrays import Floats
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.limits import MAX_CATEGORIES
from fedcwan.common.reading import numbers
from fedcwan.common.reading.cells import Cells, distinct
from fedcwan.common.reading.labels import group_spellings
from fedcwan.common.reading.names import TRUTH, gap_keys, name_key
from fedcwan.common.site_data import PLAIN, Notation

EMPTY = "empty"
CONSTANT = "the same in every row"
LIKE_AN_ID = "like an id (--id returns it with the predictions, --keep uses it)"
LIKE_NAMES = "like people's names, which no model or kit should hold (--keep uses it)"
FREE_TEXT = "ids or free text"

# A column with more distinct texts than this keeps only those that several rows share.
_FEW_CATEGORIES = 20
_ROWS_TO_JUDGE = 20_000
_UNKNOWN = {"unknown", "unk", "missing", "notknown", "notrecorded"}
_ID_WORDS = {"id", "ids", "identifier", "uid", "uuid", "guid", "mrn", "ssn", "pid", "eid"}
PEOPLE = "patient|pat|subject|person|participant|customer|client|member"
_ID_NOUNS = f"{PEOPLE}|case|record|row|sample|account"
_ID_NAME = re.compile(rf"({_ID_NOUNS}|user|study|visit|encounter|order)id")
_PERSONAL_NAME = re.compile(
    rf"(sur|last|first|fore|given|family|full|middle|maiden|nick|user|^|{PEOPLE}|doctor|physician|nurse)names?$"
    r"|^[fl]name$|initials$|^email(address)?$|^(home|street)address$"
)
# With few values these are a kind of person or place, such as inpatient or rural.
_PERSON = re.compile(
    rf"({PEOPLE}|doctor|physician|surgeon|consultant|nurse|gp|address)(id|no|nr|number|code)?"
)
_TITLE = re.compile(r"(Dr|Mr|Mrs|Ms|Prof)\.? \w")
_MOST_VISITS = 30
_SERIAL_NAME = re.compile(rf"{_ID_NOUNS}|index|idx|serial|accession|barcode|phone|.*#|#.*")
_SERIAL_WORDS = {"no", "nr", "num", "number", "code", "key", "ref", "reference"}
_YES_NO = Notation(form="yes/no")


@dataclass(frozen=True)
class Coded:
    values: Floats
    categories: tuple[str, ...] | None = None
    notation: Notation = PLAIN
    # Some of the texts that were read as gaps.
    unread: tuple[str, ...] = ()


def code_column(name: str, cells: Cells, *, keep: bool, padded: bool, day_first: bool | None) -> Coded | str:
    """The column's values, or the reason to drop it. `padded` says that its numbers have leading zeros."""
    notation = _notation(cells, day_first) if len(cells.words) else PLAIN
    if notation is None:
        coded = _categories(cells, keep)
        if isinstance(coded, str):
            return coded
    else:
        values, unread = cells.as_numbers(notation)
        coded = Coded(values, None, notation, tuple(unread))
    low, high = np.fmin.reduce(coded.values), np.fmax.reduce(coded.values)
    if np.isnan(low):
        return EMPTY
    if low == high:
        return CONSTANT
    if not keep and coded.notation.form == "number" and _is_id(name, coded, padded):
        return LIKE_AN_ID
    if not keep and coded.categories is not None and _are_names(name, coded):
        return LIKE_NAMES
    if notation and (low, high) == (0, 1) and not (coded.values % 1 > 0).any():
        return Coded(coded.values, None, _YES_NO, coded.unread)
    return coded


def _notation(cells: Cells, day_first: bool | None) -> Notation | None:
    """How a column that holds words is read as numbers. None if it is categories."""
    counts, plain = cells.word_counts, cells.numbers[~np.isnan(cells.numbers)]
    filled = counts.sum() + len(plain)
    # A lone date is constant, whichever way it is read.
    if len(cells.words) > 1 and counts[numbers.look_like_dates(cells.words)].sum() > filled / 2:
        return Notation(form="date", day_first=numbers.date_order(cells.words, day_first))
    if len(cells.words) <= _FEW_CATEGORIES and np.isin(plain, (0, 1)).all() and _is_yes_no(cells, filled):
        return _YES_NO
    units, places = distinct(cells.quantities[1].fill_null(""))
    unit_counts = np.bincount(places, counts) * np.asarray(pc.not_equal(units, ""))
    unit = units[unit_counts.argmax()].as_py() if unit_counts.max() > filled / 2 else ""
    is_stray, is_bound = ~cells.in_unit(unit), numbers.matches(cells.words, r"^[<>≤≥]|\d\+")
    n_values = len(np.unique(plain[:_ROWS_TO_JUDGE])) + int((~is_stray & ~is_bound).sum())
    if n_values < 3:
        # Such as "<40" and ">40", which are two groups and not one number.
        is_stray |= is_bound
    strays, stray_words = counts[is_stray].sum(), cells.words.filter(is_stray)
    is_rare = strays <= max(1, filled / 20) and strays < filled / 2
    # One word, however often it comes, says "not measured". With a digit, as in 3a, it is one more grade.
    is_one_word = len(stray_words) == 1 and not numbers.matches(stray_words, r"\d").any()
    if (n_values and is_rare) or (n_values > 1 and is_one_word) or n_values >= max(10, 3 * len(stray_words)):
        return Notation(unit=unit)
    return None


def _is_yes_no(cells: Cells, filled: int) -> bool:
    keys = [name_key(word) for word in cells.words.to_pylist()]
    gaps = gap_keys(keys) | _UNKNOWN
    strays = sum(n for key, n in zip(keys, cells.word_counts, strict=True) if key not in TRUTH.keys() | gaps)
    answers = {TRUTH[key] for key in keys if key in TRUTH}
    # An F beside a lone M is no "false".
    return bool(answers) and strays <= (max(1, filled / 50) if len(answers) == 2 else 0)


def _categories(cells: Cells, keep: bool) -> Coded | str:
    filled = len(cells.word_rows) + int((~np.isnan(cells.numbers)).sum())
    if not keep and len(cells.words) > max(_ROWS_TO_JUDGE, filled / 2):
        return FREE_TEXT
    texts, indices = cells.as_texts()
    names, places = group_spellings(texts, np.bincount(indices, minlength=len(texts)))
    codes = places[indices]
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    kept = np.arange(len(names))
    if len(names) > _FEW_CATEGORIES:
        commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
        kept = np.sort(commonest[counts[commonest] >= (1 if keep else DEFAULTS.min_rows)])
    mostly_single = len(names) > max(3, 0.8 * counts.sum())
    if not keep and (mostly_single or (len(kept) < 2 and len(names) > _FEW_CATEGORIES)):
        return FREE_TEXT
    recoded = np.full(len(names) + 1, np.nan)
    recoded[kept] = np.arange(len(kept))
    unread = tuple(names[place] for place in np.flatnonzero(np.isnan(recoded[:-1]))[:20])
    return Coded(recoded[codes], tuple(names[place] for place in kept), unread=unread)


def _is_id(name: str, coded: Coded, padded: bool) -> bool:
    values = coded.values[:_ROWS_TO_JUDGE]
    values = np.sort(values[~np.isnan(values)])
    steps = np.diff(values)
    n_distinct = np.count_nonzero(steps) + 1
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()) or [""]
    if {words[0], words[-1]} & _ID_WORDS or _ID_NAME.fullmatch(name_key(name)):
        # A few values that many rows share are a group, such as a ward.
        return bool(n_distinct > min(_FEW_CATEGORIES, len(values) / 2))
    if coded.categories is not None or n_distinct < max(3, 0.9 * len(values)):
        return False
    if values[0] >= 0 and not (values % 1).any():
        is_named = words[-1] in _SERIAL_WORDS or _SERIAL_NAME.fullmatch(name_key(name))
        if padded or is_named or _is_long_code(values):
            return True
    # Measurements this closely packed would coincide now and then; numbers that are handed out do not.
    # Steps are compared with steps, so the test holds in any unit. It takes 20 rows at the least.
    typical_step = np.partition(steps, len(steps) // 2)[len(steps) // 2]
    repeats = len(values) - n_distinct
    return bool(len(values) * steps[steps > 0].min() > 19.5 * (1 + 2 * repeats) * typical_step)


def _are_names(name: str, coded: Coded) -> bool:
    """By the header or a title, or since many categories each have only one person's number of rows."""
    key, categories = name_key(name), coded.categories or ()
    if _PERSONAL_NAME.search(key) or (_PERSON.fullmatch(key) and len(categories) > 4):
        return True
    if 2 * sum(bool(_TITLE.match(category)) for category in categories) > len(categories):
        return True
    counts = np.bincount(coded.values[~np.isnan(coded.values)].astype(int))
    return bool(len(counts) > _FEW_CATEGORIES and counts.max() <= min(_MOST_VISITS, counts.sum() / 10))


def _is_long_code(ordered: Floats) -> bool:
    """Seven or more digits in every row, always as many, and each in use: no rescaled measurement is so."""
    digits = {len(f"{number:.0f}") for number in ordered[[0, -1]]}
    if len(ordered) < 20 or len(digits) > 1 or not 7 <= min(digits) <= 15:
        return False
    return bool(np.gcd.reduce(np.diff(ordered).astype(np.int64)) == 1)
