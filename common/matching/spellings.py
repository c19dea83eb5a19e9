"""Pairs one site's names for classes or categories with another's."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence

from fedcwan.common.reading.names import TRUTH, name_key
from fedcwan.common.site_data import SiteData

_ROMAN = re.compile(r"[ivx]+[a-d]?")
_OPPOSITE_STEMS = (("hyper", "hypo"), ("micro", "macro"), ("inter", "intra"), ("pre", "post"), ("ab", "ad"))


def _without_punctuation(name: str) -> str:
    return re.sub(r"[^\w+<>=≤≥.-]", "", unicodedata.normalize("NFKD", name_key(name)))


def pair_names(own: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """From each own name's index to the index of the one other name that it can stand for."""
    pairs: dict[int, int] = {}

    def pair_by(key: Callable[[str], Hashable]) -> dict[int, int]:
        sides: list[dict[Hashable, int | None]] = [{}, {}]
        for side, names, taken in zip(sides, (own, theirs), (set(pairs), set(pairs.values())), strict=True):
            for index, name in enumerate(names):
                if index not in taken:
                    side[key(name)] = None if key(name) in side else index
        found = ((index, sides[1].get(value)) for value, index in sides[0].items() if value not in (None, ""))
        return {index: other for index, other in found if index is not None and other is not None}

    for key in (str, name_key, _without_punctuation):
        pairs |= pair_by(key)
    # Only a yes beside a no is a truth value: F may be "female", and 1 one of several grades.
    if len(truths := pair_by(lambda name: TRUTH.get(name_key(name)))) == 2 and not (
        _counts_on(own) or _counts_on(theirs)
    ):
        pairs |= truths
    for short, taken in ((own, set(pairs)), (theirs, set(pairs.values()))):
        letters = [name_key(name) for index, name in enumerate(short) if index not in taken]
        if len(letters) > 1 and all(len(letter) == 1 and letter.isalpha() for letter in letters):
            initials = pair_by(lambda name: name_key(name)[:1])
            if len(initials) >= max(2, min(len(own), len(theirs)) - len(pairs)):
                pairs |= initials
    return pairs


def pair_each(own: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """As `pair_names`, but each own name by itself: whatever others stand beside it, it pairs the same."""

    def truth(name: str) -> int | None:
        return TRUTH.get(name_key(name))

    def initial(name: str) -> str | None:
        return first if (first := name_key(name)[:1]).isalpha() else None

    def places(key: Callable[[str], Hashable]) -> dict[Hashable, int]:
        keys = list(map(key, theirs))
        return {
            value: at for at, value in enumerate(keys) if value not in (None, "") and keys.count(value) == 1
        }

    keys: list[Callable[[str], Hashable]] = [str, name_key, _without_punctuation]
    keys += [truth] if len(places(truth)) == 2 and not _counts_on(theirs) else []
    lookups = [(key, places(key)) for key in keys]
    lookups.append((initial if all(len(name) == 1 for name in theirs) else name_key, places(initial)))
    found = ([table[value] for key, table in lookups if (value := key(name)) in table] for name in own)
    return {index: others[0] for index, others in enumerate(found) if others}


def pairing_at(site: SiteData) -> Callable[[Sequence[str], Sequence[str]], dict[int, int]]:
    return pair_each if site.is_private else pair_names


def _counts_on(names: Sequence[str]) -> bool:
    return "2" in map(name_key, names)


def _is_near_miss(name: str, other: str) -> bool:
    """Whether two names look like one name misspelt, rather than two of a series or two opposites."""
    keys = name_key(name), name_key(other)
    if keys[0] == keys[1] or keys[0][:1] != keys[1][:1]:
        return False
    if any(
        keys[0].startswith(a) and keys[1].startswith(b)
        for pair in _OPPOSITE_STEMS
        for a, b in (pair, pair[::-1])
    ):
        return False
    words = [set(re.findall(r"[^\W\d_]+|\d+|[+<>]|-(?!\w)", text.casefold())) for text in (name, other)]
    if any(len(word) <= 2 or word.isdecimal() or _ROMAN.fullmatch(word) for word in words[0] ^ words[1]):
        return False
    matcher = difflib.SequenceMatcher(None, *keys)
    changes = [change for change in matcher.get_opcodes() if change[0] != "equal"]
    # As in "classA" and "classB".
    ends_differently = len(keys[0]) == len(keys[1]) and keys[0][:-1] == keys[1][:-1]
    letters = sum(
        max(end - start, other_end - other_start) for _, start, end, other_start, other_end in changes
    )
    return matcher.ratio() >= 0.82 and letters <= 2 and not ends_differently


def near_misses(own: Sequence[str], theirs: Sequence[str]) -> list[tuple[str, str]]:
    """Each own name that has no partner, beside a name like it that has none either."""
    pairs = pair_names(own, theirs)
    taken = set(pairs.values())
    strays = [name for index, name in enumerate(own) if index not in pairs]
    lacking = [name for index, name in enumerate(theirs) if index not in taken]
    return [(name, other) for name in strays for other in lacking if _is_near_miss(name, other)]
