"""Tells a site's user what a study takes from the file, and what it leaves."""

from collections.abc import Iterator, Sequence

from fedcwan.common.matching.classes import class_counts
from fedcwan.common.matching.columns import match_columns, own_places
from fedcwan.common.matching.spellings import near_misses, pairing_at
from fedcwan.common.reading.names import close_name, listed, name_key
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


def describe_match(site: SiteData, study: Study) -> list[str]:
    """Plain lines on the study's classes, columns and categories at this site."""
    return [*_describe_classes(site, study), *_describe_columns(site, study)]


def _describe_pairs(own: Sequence[str], theirs: Sequence[str], pairs: dict[int, int]) -> Iterator[str]:
    respelt = [(own[a], theirs[b]) for a, b in pairs.items() if name_key(own[a]) != name_key(theirs[b])]
    if respelt:
        yield "; ".join(f"{name!r} is read as {other!r}" for name, other in respelt[:8])
    if outside := [name for index, name in enumerate(own) if index not in pairs]:
        guesses = "".join(f" (is {name!r} {other!r}?)" for name, other in near_misses(own, theirs)[:3])
        yield f"not in the study: {listed(outside)}{guesses}"


def _describe_classes(site: SiteData, study: Study) -> Iterator[str]:
    own = list(class_counts(site))
    pairs = pairing_at(site)(own, study.classes)
    taken = set(pairs.values())
    lacking = [name for index, name in enumerate(study.classes) if index not in taken]
    parts = [f"Has labels for {len(pairs)} of the study's {len(study.classes)} classes"]
    parts += [f"none for {listed(lacking)}"] if lacking else []
    yield "; ".join([*parts, *_describe_pairs(own, study.classes, pairs)]) + "."


def _describe_columns(site: SiteData, study: Study) -> Iterator[str]:
    columns = study.shared_columns
    if not columns:
        yield "The study shares no columns."
        return
    found = {match.shared: match for match in match_columns(site, columns)}
    places = own_places(site, columns)
    names = f": {listed(columns[shared].name for shared in found)}" if found and site.layout.columns else ""
    yield f"Has {len(found):,} of the study's {len(columns):,} shared columns{names}."
    if not site.layout.columns:
        return
    if lacking := [column.name for column, place in zip(columns, places, strict=True) if place is None]:
        taken = set(places)
        spare = [column.name for place, column in enumerate(site.layout.columns) if place not in taken]
        close = close_name(lacking[0], [*spare, *site.unread_columns])
        remedy = f' If {close!r} is one, give --rename-column "{close}={lacking[0]}".' if close else ""
        yield f"Lacks or does not use {listed(lacking)}.{remedy}"
    if misfits := [c.name for at, c in enumerate(columns) if places[at] is not None and at not in found]:
        yield f"Not shared, for the values do not fit the study's: {listed(misfits)}. See --rename-category."
    for shared, match in found.items():
        if (categories := columns[shared].categories) is not None:
            pairs = pairing_at(site)(match.level_names, categories)
            if parts := list(_describe_pairs(match.level_names, categories, pairs)):
                yield f"In {columns[shared].name!r}, {'; '.join(parts)}."
