"""Turns labels, however they are spelled, into classes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Floats, Ints
from fedcwan.common.limits import MAX_CLASSES, check_class_count
from fedcwan.common.reading.names import gap_keys, name_key, renamed, tidy

_ROWS_FOR_GIVEAWAY = 50
_MOST_ROWS_FOR_GIVEAWAY = 600


def _order(key: str) -> tuple[bool, int, str]:
    is_number = key.removeprefix("-").isdecimal() and len(key) < 100
    return not is_number, int(key) if is_number else 0, key


def group_spellings(
    texts: Sequence[str], counts: Ints, known: Sequence[str] = ()
) -> tuple[tuple[str, ...], Ints]:
    """The sorted names, each in its commonest spelling, and each text's index into them (-1 for a gap).

    Names that are `known` beforehand settle what a gap is.
    """
    keys = [name_key(text) for text in texts]
    gaps = gap_keys(known or keys)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, key, count in zip(texts, keys, counts.tolist(), strict=True):
        if key not in gaps:
            spellings[key][tidy(text)] += count
    places = {key: place for place, key in enumerate(sorted(spellings, key=_order))}
    names = tuple(max(spellings[key].items(), key=lambda item: item[::-1])[0] for key in places)
    return names, np.array([places.get(key, UNLABELLED) for key in keys], np.int64)


def code_labels(
    texts: Sequence[str], indices: Ints, new_names: Mapping[str, str], known: Sequence[str] = ()
) -> tuple[Ints, tuple[str, ...]]:
    """Labels and classes, from the distinct texts and each row's index into them."""
    if len(texts) > 10 * MAX_CLASSES:
        check_class_count(len(texts))
    counts = np.bincount(indices, minlength=len(texts))
    classes, places = group_spellings(renamed(texts, new_names), counts, known)
    check_class_count(len(classes))
    return places[indices], classes


def describe_labels(labels: Ints, classes: Sequence[str]) -> str:
    counts = np.bincount(labels[labels != UNLABELLED], minlength=len(classes))
    if not counts.any():
        return f"{len(labels):,} rows, none labelled."
    shown = ", ".join(f"{name} {count:,}" for name, count in zip(classes[:8], counts, strict=False))
    more = f" and {len(classes) - 8} more classes" if len(classes) > 8 else ""
    return f"{len(labels):,} rows, {counts.sum():,} labelled: {shown}{more}."


def giveaway_columns(values: Floats, labels: Ints) -> Ints:
    """The columns that alone tell the label: sorted by one, the rows fall into one run for each class."""
    rows = np.flatnonzero(labels != UNLABELLED)
    if len(rows) < _ROWS_FOR_GIVEAWAY:
        return rows[:0]
    # Shuffled, or rows with equal values would keep the order of a file that is sorted by class.
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS_FOR_GIVEAWAY]
    counts = np.unique(labels[rows], return_counts=True)[1]
    needed = len(counts) - 1
    by_chance = len(rows) - (counts**2).sum() / len(rows) - needed
    if by_chance < 8:
        return rows[:0]
    sample = np.ascontiguousarray(values[rows].T)
    ordered = labels[rows][np.argsort(sample, axis=1, kind="stable")]
    changes = (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)
    return np.flatnonzero(changes - needed <= 0.08 * by_chance)
