"""The class shares that a user gives, as a study's classes."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.errors import InputError
from fedcwan.common.matching.spellings import pair_names
from fedcwan.common.reading.names import listed

# Shares that are typed with two digits, such as three of 0.33, may miss 1 by this much.
ROUNDING = 0.02


def given_shares(pairs: Iterable[tuple[str, object]], classes: Sequence[str]) -> Floats | None:
    """Returns a share for each class, NaN where it is left to be learnt, or None if none is given."""
    shares = np.full(len(classes), np.nan)
    for name, value in pairs:
        if (place := pair_names([name], classes).get(0)) is None:
            raise InputError(
                f"A class share names {name!r}, which is no class. The classes are {listed(classes)}."
            )
        if not np.isnan(shares[place]):
            raise InputError(f"The share of {classes[place]!r} is given twice. Give it once.")
        shares[place] = _share(name, value)
    if (unknown := np.isnan(shares)).all():
        return None
    total = float(np.nansum(shares))
    if total >= 1 if unknown.any() else abs(total - 1) > ROUNDING:
        fault = "which leaves nothing for the other classes" if unknown.any() else "not to 1"
        raise InputError(f"The class shares add up to {total:g}, {fault}. Correct them, or leave one out.")
    if unknown.sum() == 1:
        shares[unknown] = 1 - total
    return shares if unknown.any() else shares / total


def _share(name: str, value: object) -> float:
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = np.nan
    if not 0 < share < 1:
        raise InputError(
            f"The share of {name!r} is {text!r}. Give a number between 0 and 1, such as 0.07 or 7%."
        )
    return share
