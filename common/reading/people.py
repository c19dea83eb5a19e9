"""Which rows are one person's. Privacy is owed to people, and a person may have many rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from fedcwan.common.errors import InputError
from fedcwan.common.reading.columns import PEOPLE
from fedcwan.common.reading.names import ANY_GAP, name_key

# A name that says whose row it is comes before a bare "id", which may count visits.
_PERSON_NAMES = (
    rf"({PEOPLE})(id|no|nr|number|code|key|ref)|mrn|ssn|pid|usubjid|(nhs|hospital)(no|number)",
    "patient|person|participant",
    "(record)?id",
)
# With more rows for each of its values, a column that nobody named is more likely a group than people.
_MOST_ROWS_EACH = 50
_LEAST_PEOPLE = 10


def person_place(names: Sequence[str], aside: Collection[int | None]) -> int | None:
    """Returns the column whose name says that it tells people apart."""
    keys = {place: name_key(name) for place, name in enumerate(names) if place not in aside}
    return next((at for pattern in _PERSON_NAMES for at in keys if re.fullmatch(pattern, keys[at])), None)


def people_of(ids: Sequence[str], column: str, *, is_named: bool, is_private: bool) -> tuple[str, ...] | None:
    """Returns each row's person, "" where it is unknown, or None if these ids are not those of people."""
    # A spreadsheet may have taken the zeros off 007.
    people = tuple("" if (key := text.casefold()) in ANY_GAP else key.lstrip("0") or "0" for text in ids)
    counts = Counter(people)
    unknown = counts.pop("", 0)
    is_grouped = not is_named and len(people) > _MOST_ROWS_EACH * len(counts)
    if not is_private:
        return None if is_grouped or len(counts) < _LEAST_PEOPLE else people
    is_lumped = 2 * (unknown + max(counts.values(), default=0)) > len(people) >= 2 * _LEAST_PEOPLE
    # Going on without them would change how every row counts, so it is for the user to say.
    if is_grouped or is_lumped:
        other = "leave out --id" if is_named else f"give --keep {column!r}"
        raise InputError(
            f"{column!r} should tell people apart, but has only {len(counts):,} value(s) in {len(people):,} "
            f"rows. Fill it in for every row, or name the right column with --id. If each row is another "
            f"person's, {other}."
        )
    return people
