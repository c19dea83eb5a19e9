"""Draws up a study: its classes, and the columns that it shares."""

from collections.abc import Sequence

import numpy as np

from fedcwan.common.data.rare_traits import common_categories
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.common.kinds import kind_of
from fedcwan.common.limits import MAX_SOURCES, check_class_count, check_limit
from fedcwan.common.matching.classes import check_overlap, check_spelling, class_counts
from fedcwan.common.matching.columns import match_columns, own_places
from fedcwan.common.matching.spellings import pair_names
from fedcwan.common.reading.context import about
from fedcwan.common.reading.names import listed, name_key, suggestion
from fedcwan.common.site_data import Column, SiteData
from fedcwan.common.study import Study


def propose_study(
    target: SiteData, sources: Sequence[SiteData], *, same_columns: bool = False, classes: Sequence[str] = ()
) -> Study:
    """The study that these sites imply, when one machine holds them all."""
    check_source_count(len(sources))
    sources = sorted(sources, key=lambda source: source.name)
    for source in sources if same_columns else ():
        _check_same_columns(target, source)
    if target.layout.columns:
        columns = _columns_in_common(target, sources)
        remedy = "give the columns that sources have too the same names"
    else:
        columns = _numbered_columns(target) if same_columns and sources else ()
        remedy = "give --same-columns (same_columns=True) if the sources have the same columns"
    own_classes = _own_classes(target, classes, columns, remedy)
    names = list(own_classes)
    all_counts = [class_counts(source) for source in sources]
    class_lists = [own_classes, *map(list, all_counts)]
    for source, counts in zip(sources, all_counts, strict=True):
        if not counts:
            raise InputError(f"{source.name}: it has no labelled row, and a source needs labels. Add them.")
        check_spelling(source, names, class_lists, f"{source.name}=")
        if own_classes:
            check_overlap(source, own_classes, f"{source.name}=")
        # Only through shared columns can the target learn a class of which it has no labelled row.
        if not classes and next(match_columns(source, columns), None):
            known = pair_names(list(counts), names)
            enough = [(at, name) for at, name in enumerate(counts) if counts[name] >= DEFAULTS.min_rows]
            names += [name for at, name in enough if at not in known]
    return _study(target, names, columns)


def plan_study(target: SiteData, share: str | Sequence[str], classes: Sequence[str] = ()) -> Study:
    """The study that the target alone can draw up. `share` is "all", "none" or the columns' names."""
    columns = _columns_to_share(target, share.split(",") if isinstance(share, str) else share)
    own_classes = _own_classes(target, classes, columns, "list columns that sources have too in --share")
    if not own_classes:
        raise InputError(f"{target.name}: it has no labelled row. Name each class with --class.")
    return _study(target, own_classes, columns)


def check_source_count(count: int) -> None:
    with about("The study is too large:"):
        check_limit(count, MAX_SOURCES, "sources", "Merge small sites, or use fewer.")


def _own_classes(
    target: SiteData, classes: Sequence[str], columns: Sequence[Column], remedy: str
) -> list[str]:
    labelled = list(class_counts(target))
    if not labelled and not columns:
        unnamed = target.layout.columns and not target.layout.label_column
        raise InputError(
            f"{target.name}: it has no labelled row and shares no column with a source, so nothing ties its "
            f"rows to the classes. Label a few rows of each class"
            f"{' (--label names their column)' if unnamed else ''}, or {remedy}."
        )
    if len(set(map(name_key, classes))) < len(classes):
        raise InputError(f"The classes {listed(classes)} repeat a name. List each once.")
    known = pair_names(labelled, classes or labelled)
    if outside := [name for index, name in enumerate(labelled) if index not in known]:
        raise InputError(
            f"{target.name}: its labels {listed(outside)} are not among the classes. Add them with --class."
        )
    return list(classes or labelled)


def _study(target: SiteData, classes: Sequence[str], columns: tuple[Column, ...]) -> Study:
    with about(f"{target.name}:"):
        check_class_count(len(classes))
        if len(classes) < 2:
            found = f"only one class, {classes[0]!r}" if classes else "no class with enough rows"
            hint = "" if target.layout.label_column else " In y, -1 marks an unlabelled row and is no class."
            raise InputError(f"the labels hold {found}. Label rows of at least two classes.{hint}")
    as_features = bool(columns) and kind_of(target) == "features"
    return Study(classes=tuple(classes), shared_columns=columns, shared_as_features=as_features)


def _numbered_columns(site: SiteData) -> tuple[Column, ...]:
    return tuple(Column(name=str(index)) for index in range(site.layout.width))


def _check_same_columns(target: SiteData, source: SiteData) -> None:
    ours, theirs = target.layout, source.layout
    if bool(ours.columns) != bool(theirs.columns):
        fault = "one is a table and the other a matrix"
    elif not ours.columns and ours.width != theirs.width:
        fault = f"it has {theirs.width:,} and the target has {ours.width:,}"
    elif ours.columns and not next(match_columns(source, ours.columns), None):
        fault = "tables are paired by name, and no name is the same"
    else:
        return
    raise InputError(
        f"{source.name}: its columns are not the target's: {fault}. "
        "Give both the same columns, or leave out --same-columns (same_columns=True)."
    )


def _columns_in_common(target: SiteData, sources: Sequence[SiteData]) -> tuple[Column, ...]:
    categories = {column.name: column.categories for column in target.layout.columns}
    originals = {name: name for name in categories} | target.layout.copies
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


def _columns_to_share(target: SiteData, share: Sequence[str]) -> tuple[Column, ...]:
    wanted = [name.strip() for name in share if name.strip()]
    own, everything = target.layout.columns, wanted == ["all"]
    if wanted in ([], ["none"]):
        return ()
    if not own:
        if everything:
            return _numbered_columns(target)
        raise InputError("A matrix has no column names. Give --share all or --share none.")
    shared = {}
    asked = own if everything else [Column(name=name) for name in wanted]
    for column, place in zip(asked, own_places(target, asked), strict=True):
        if place is None:
            notes = (
                note for note in target.notes if note.startswith("Dropped") and repr(column.name) in note
            )
            why = next(notes, None) or suggestion(column.name, [column.name for column in own])
            raise InputError(f"--share names {column.name!r}, which is no column that the target uses. {why}")
        # Every kit lists a study's categories, so a rare one would tell of the few who have it.
        categories = common_categories(target, place)
        if categories != ():
            is_copy = name_key(column.name) != name_key(own[place].name)
            shared[place] = Column(name=(column if is_copy else own[place]).name, categories=categories)
        elif not everything:
            raise InputError(
                f"No category of {column.name!r} has {DEFAULTS.min_rows} people. Take it out of --share."
            )
    return tuple(shared[place] for place in sorted(shared))
