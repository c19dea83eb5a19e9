"""How a site's classes, columns and categories line up with a study's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Floats, Ints, Matrix
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.common.limits import MAX_CATEGORIES, MAX_SOURCES, check_class_count, check_limit
from fedcwan.common.preparation import kind_of
from fedcwan.common.reading.context import about
from fedcwan.common.reading.names import TRUTH, find_all, listed, name_key, number_text, suggestion
from fedcwan.common.site_data import Column, SiteData
from fedcwan.common.spellings import is_near_miss, pair_names
from fedcwan.common.study import Study


@dataclass(frozen=True)
class ColumnMatch:
    # The column's index among the shared columns, and in the site's values.
    shared: int
    own: int
    # Unless both are numbers: the site's values, their names, and the measures that each of them gives.
    levels: Floats | None = None
    level_names: tuple[str, ...] = ()
    measures: Floats | None = None


def _own_places(site: SiteData, columns: Sequence[Column]) -> list[int | None]:
    layout = site.layout
    if not layout.columns:
        same = len(columns) == layout.width and all(c.name == str(i) for i, c in enumerate(columns))
        return list(range(layout.width)) if same else [None] * len(columns)
    places = {column.name: place for place, column in enumerate(layout.columns)}
    places |= {copy: places[original] for copy, original in layout.copies.items() if copy not in places}
    own = list(places.values())
    return [None if at is None else own[at] for at in find_all((c.name for c in columns), list(places))]


def match_columns(site: SiteData, columns: Sequence[Column]) -> Iterator[ColumnMatch]:
    """The shared columns that the site has, with values that fit."""
    for shared, (column, own) in enumerate(zip(columns, _own_places(site, columns), strict=True)):
        if own is None:
            continue
        names = site.layout.columns[own].categories if site.layout.columns else None
        if names is None and column.categories is None:
            yield ColumnMatch(shared, own)
            continue
        levels: Floats = np.arange(len(names or ()), dtype=float)
        if names is None:
            levels = np.unique(site.values[:, own])
            levels = levels[~np.isnan(levels)]
            if len(levels) > MAX_CATEGORIES:
                continue
            names = tuple(map(number_text, levels))
        if column.categories is None:
            measures = np.array([[_number(name)] for name in names])
            fits = np.isfinite(measures).sum() > 1
        else:
            measures = np.zeros((len(names), len(column.categories)))
            for level, category in pair_names(names, column.categories).items():
                measures[level, category] = 1
            fits = measures.any()
        if fits:
            yield ColumnMatch(shared, own, levels, names, measures)


def _number(name: str) -> float:
    with suppress(ValueError):
        return number if np.isfinite(number := float(TRUTH.get(name_key(name), name))) else np.nan
    return np.nan


def class_indices(site: SiteData, study: Study) -> Ints:
    """Each row's index into the study's classes; UNLABELLED for no label or a class outside the study."""
    pairs = pair_names(site.classes, study.classes)
    places = np.array([*(pairs.get(own, UNLABELLED) for own in range(len(site.classes))), UNLABELLED])
    indices: Ints = places[site.labels]
    return indices


def shared_measures(site: SiteData, study: Study) -> tuple[Ints, Matrix]:
    """The study's measures that the site has, and their values in each row."""
    found = list(match_columns(site, study.shared_columns))
    widths = [1 if column.categories is None else len(column.categories) for column in study.shared_columns]
    starts = [0, *accumulate(widths)]
    indices = np.array([at for match in found for at in range(*starts[match.shared : match.shared + 2])], int)
    if not found:
        return indices, np.empty((len(site.labels), 0), site.values.dtype)
    if all(match.measures is None for match in found):
        places = [match.own for match in found]
        return indices, site.values if places == list(range(site.layout.width)) else site.values[:, places]
    values = np.empty((len(site.labels), len(indices)), site.values.dtype, order="F")
    start = 0
    for match in found:
        block, own = values[:, start : start + widths[match.shared]], site.values[:, match.own]
        if match.levels is None or match.measures is None:
            block[:, 0] = own
        else:
            # NaN sorts after every level.
            gap = np.full_like(match.measures[:1], np.nan)
            block[:] = np.vstack([match.measures, gap])[np.searchsorted(match.levels, own)]
        start += widths[match.shared]
    return indices, values


def _class_counts(site: SiteData) -> dict[str, int]:
    counts = np.bincount(site.labels[site.labels != UNLABELLED], minlength=len(site.classes))
    return {name: int(count) for name, count in zip(site.classes, counts, strict=True) if count}


def _near_misses(own: Sequence[str], classes: Sequence[str]) -> list[tuple[str, str]]:
    pairs = pair_names(own, classes)
    taken = set(pairs.values())
    strays = [name for index, name in enumerate(own) if index not in pairs]
    lacking = [name for index, name in enumerate(classes) if index not in taken]
    return [(name, other) for name in strays for other in lacking if is_near_miss(name, other)]


def _near_miss_error(name: str, other: str, site: str = "") -> InputError:
    return InputError(
        f"its class {name!r} is not in the study. Did you mean {other!r}? If so, correct the labels or give "
        f'--rename-class "{site}{name}={other}". If they are two classes, rename one to be less alike.'
    )


def check_classes(site: SiteData, classes: Sequence[str], *, option_prefix: str = "") -> None:
    """Refuses a site that has a misspelt class, or none of these classes."""
    own = list(_class_counts(site))
    with about(f"{site.name}:"):
        if own and not pair_names(own, classes):
            close = _near_misses(own, classes)
            raise InputError(
                f"it has no class in common with the study: it has {listed(own)}, and the study has "
                f"{listed(classes)}. {f'Did you mean {close[0][1]!r}? ' if close else ''}"
                f"Check --label, or pair the names with --rename-class {option_prefix}OLD=NEW."
            )


def check_site(site: SiteData, study: Study) -> None:
    """Refuses a site that has none of the study's classes, or one that seems misspelt."""
    check_classes(site, study.classes)
    for name, other in _near_misses(list(_class_counts(site)), study.classes):
        with about(f"{site.name}:"):
            raise _near_miss_error(name, other)


def _numbered_columns(width: int) -> tuple[Column, ...]:
    return tuple(Column(name=str(index)) for index in range(width))


def _columns_in_common(
    target: SiteData, sources: Sequence[SiteData], same_columns: bool
) -> tuple[Column, ...]:
    layout = target.layout
    for source in sources if same_columns else ():
        if bool(source.layout.columns) != bool(layout.columns):
            raise InputError(
                f"{source.name}: --same-columns cannot pair a table with a matrix. Use one format."
            )
        if not layout.columns and source.layout.width != layout.width:
            raise InputError(
                f"{source.name}: it has {source.layout.width:,} columns and the target has {layout.width:,}, "
                "so they are not the same. Leave out --same-columns (same_columns=True)."
            )
    if not layout.columns:
        return _numbered_columns(layout.width) if same_columns and sources else ()
    categories = {column.name: column.categories for column in layout.columns}
    originals = {name: name for name in categories} | layout.copies
    offered = [Column(name=name, categories=categories[original]) for name, original in originals.items()]
    takers = np.zeros(len(offered), int)
    for source in sources:
        if source.layout.columns:
            takers[[match.shared for match in match_columns(source, offered)]] += 1
    # A column and its copies are shared once, under the name that most sources know.
    chosen: dict[str, Column] = {}
    for index in np.argsort(-takers, kind="stable")[: np.count_nonzero(takers)]:
        chosen.setdefault(originals[offered[index].name], offered[index])
    return tuple(chosen[name] for name in categories if name in chosen)


def propose_study(
    target: SiteData, sources: Sequence[SiteData], *, same_columns: bool = False, classes: Sequence[str] = ()
) -> Study:
    """The study that these sites imply, when one machine holds them all."""
    check_limit(len(sources), MAX_SOURCES, "sources", "Merge small sites, or use fewer.")
    sources = sorted(sources, key=lambda source: source.name)
    columns = _columns_in_common(target, sources, same_columns)
    labelled = list(_class_counts(target))
    if not labelled and not columns:
        where = (
            ""
            if target.layout.label_column or not target.layout.columns
            else " (name their column with --label)"
        )
        how = "give shared columns the same names" if target.layout.columns else "give --same-columns"
        raise InputError(
            f"{target.name}: it has no labelled row and shares no column with a source, so nothing ties its rows "
            f"to the classes. Label a few rows of each class{where}, or, if sources have the same columns, {how}."
        )
    names = list(classes) or labelled[:]
    if len(set(map(name_key, classes))) < len(classes):
        raise InputError(f"The classes {listed(classes)} repeat a name. List each once.")
    if classes and (left_out := sorted(set(range(len(labelled))) - set(pair_names(labelled, classes)))):
        outside = listed(labelled[index] for index in left_out)
        raise InputError(
            f"{target.name}: its labels {outside} are not among the classes. Add them with --class."
        )
    class_lists = [labelled, list(classes), *(list(_class_counts(source)) for source in sources)]
    for source, own in zip(sources, class_lists[2:], strict=True):
        if not own:
            raise InputError(f"{source.name}: it has no labelled row, and a source needs labels. Add them.")
        if labelled or classes:
            check_classes(source, list(classes) or labelled, option_prefix=f"{source.name}=")
        for name, other in _near_misses(own, names):
            if not any(len(pair_names((name, other), side)) == 2 for side in class_lists):
                with about(f"{source.name}:"):
                    raise _near_miss_error(name, other, f"{source.name}=")
        if not classes and next(match_columns(source, columns), None):
            counts, pairs = _class_counts(source), pair_names(own, names)
            names += [
                name for at, name in enumerate(own) if at not in pairs and counts[name] >= DEFAULTS.min_rows
            ]
    check_class_count(len(names))
    if len(names) < 2:
        found = f"only one class, {names[0]!r}" if names else "no class with enough rows"
        matrix_hint = (
            "" if target.layout.label_column else " In y, -1 marks an unlabelled row and is no class."
        )
        raise InputError(
            f"{target.name}: the labels hold {found}. Label rows of at least two classes.{matrix_hint}"
        )
    as_features = bool(columns) and kind_of(target) == "features"
    return Study(classes=tuple(names), shared_columns=columns, shared_as_features=as_features)


def columns_to_share(target: SiteData, share: str | Sequence[str]) -> tuple[Column, ...]:
    """A study's shared columns, from "all", "none" or names. Kits list them, so rare categories stay out."""
    wanted = [
        name.strip() for name in (share.split(",") if isinstance(share, str) else share) if name.strip()
    ]
    everything = wanted == ["all"]
    if wanted in ([], ["none"]):
        return ()
    own = target.layout.columns
    if not own:
        if everything:
            return _numbered_columns(target.layout.width)
        raise InputError("A matrix has no column names. Give --share all or --share none.")
    names = [column.name for column in own]
    shared = {}
    asked = own if everything else [Column(name=name) for name in wanted]
    for column, place in zip(asked, _own_places(target, asked), strict=True):
        if place is None:
            dropped = [
                note for note in target.notes if note.startswith("Dropped") and repr(column.name) in note
            ]
            why = dropped[0] if dropped else suggestion(column.name, names)
            raise InputError(f"--share names {column.name!r}, which is no column that the target uses. {why}")
        categories = own[place].categories
        if categories is not None:
            codes = target.values[:, place]
            counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(categories))
            categories = tuple(
                c for c, count in zip(categories, counts, strict=True) if count >= DEFAULTS.min_rows
            )
        if categories != ():
            is_copy = name_key(column.name) != name_key(names[place])
            shared[place] = Column(name=column.name if is_copy else names[place], categories=categories)
        elif not everything:
            raise InputError(
                f"No category of {column.name!r} has {DEFAULTS.min_rows} rows. Take the column out of --share."
            )
    return tuple(shared[place] for place in sorted(shared))


def describe_match(site: SiteData, study: Study) -> list[str]:
    """Plain lines on what the site has of the study's classes, columns and categories, and what is left out."""
    return [*_describe_classes(site, study), *_describe_columns(site, study)]


def _describe_pairs(own: Sequence[str], theirs: Sequence[str], pairs: dict[int, int]) -> Iterator[str]:
    respelt = [(own[a], theirs[b]) for a, b in pairs.items() if name_key(own[a]) != name_key(theirs[b])]
    if respelt:
        yield "; ".join(f"{name!r} is read as {other!r}" for name, other in respelt[:8])
    if outside := [name for index, name in enumerate(own) if index not in pairs]:
        guesses = "".join(f" (is {name!r} {other!r}?)" for name, other in _near_misses(own, theirs)[:3])
        yield f"not in the study: {listed(outside)}{guesses}"


def _describe_classes(site: SiteData, study: Study) -> Iterator[str]:
    own = list(_class_counts(site))
    pairs = pair_names(own, study.classes)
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
    places = _own_places(site, columns)
    names = f": {listed(columns[shared].name for shared in found)}" if found and site.layout.columns else ""
    yield f"Has {len(found):,} of the study's {len(columns):,} shared columns{names}."
    if not site.layout.columns:
        return
    if lacking := [column.name for column, place in zip(columns, places, strict=True) if place is None]:
        taken = set(places)
        spare = [column.name for place, column in enumerate(site.layout.columns) if place not in taken]
        hint = suggestion(lacking[0], spare)
        remedy = f" {hint} Then give --rename-column YOURS={lacking[0]}." if hint.endswith("?") else ""
        yield f"Lacks or does not use {listed(lacking)}.{remedy}"
    if misfits := [c.name for at, c in enumerate(columns) if places[at] is not None and at not in found]:
        yield f"Not shared, for the values do not fit the study's: {listed(misfits)}. See --rename-category."
    for shared, match in found.items():
        if (categories := columns[shared].categories) is not None:
            pairs = pair_names(match.level_names, categories)
            if parts := list(_describe_pairs(match.level_names, categories, pairs)):
                yield f"In {columns[shared].name!r}, {'; '.join(parts)}."
