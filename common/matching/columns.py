"""A site's values in the columns that a study shares."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fedcwan.common.arrays import Floats, Ints, Matrix
from fedcwan.common.limits import MAX_CATEGORIES
from fedcwan.common.matching.spellings import pairing_at
from fedcwan.common.reading.names import TRUTH, find_all, name_key, number_text
from fedcwan.common.site_data import Column, SiteData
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


def own_places(site: SiteData, columns: Sequence[Column]) -> list[int | None]:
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
    for shared, (column, own) in enumerate(zip(columns, own_places(site, columns), strict=True)):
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
            if len(levels) > MAX_CATEGORIES and not site.is_private:
                continue
            names = tuple(map(number_text, levels))
        if column.categories is None:
            measures = np.array([_number(name) for name in names]).reshape(-1, 1)
            fits = np.isfinite(measures).sum() > 1
        else:
            measures = np.zeros((len(names), len(column.categories)))
            for level, category in pairing_at(site)(names, column.categories).items():
                measures[level, category] = 1
            fits = measures.any()
        if fits or site.is_private:
            yield ColumnMatch(shared, own, levels, names, measures)


def _number(name: str) -> float:
    with suppress(ValueError):
        return number if np.isfinite(number := float(TRUTH.get(name_key(name), name))) else np.nan
    return np.nan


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
            gap = np.full(block.shape[1], np.nan)
            block[:] = np.vstack([match.measures, gap])[np.searchsorted(match.levels, own)]
        start += widths[match.shared]
    return indices, values
