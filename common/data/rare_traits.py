"""Takes out of a target's table what only a few of its people have, before a model or a kit can hold it."""

from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import Floats, Matrix, is_sparse, row_blocks
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.kinds import kind_of
from fedcwan.common.reading.names import OTHER
from fedcwan.common.site_data import SiteData

FEW = DEFAULTS.min_rows


def common_categories(site: SiteData, place: int) -> tuple[str, ...] | None:
    """Returns the categories that enough people have. Without an id, a row is a person."""
    if (categories := site.layout.columns[place].categories) is None:
        return None
    codes = site.values[:, place]
    people: list[set[str | int]] = [set() for _ in categories]
    for code, own in enumerate(people):
        for row in map(int, np.flatnonzero(codes == code)):
            own.add((site.people and site.people.keys[row]) or row)
            if len(own) == FEW:
                break
    return tuple(name for name, own in zip(categories, people, strict=True) if len(own) == FEW)


def without_rare_traits(site: SiteData) -> SiteData:
    """Rare categories become one. A number that only a few rows have, or depart from, becomes constant."""
    return _without_rare_numbers(_without_rare_categories(site))


def _without_rare_categories(site: SiteData) -> SiteData:
    layout, values = site.layout, site.values
    columns, renames = list(layout.columns), dict(layout.renamed_categories)
    for place, column in enumerate(layout.columns):
        if column.categories is None or (kept := common_categories(site, place) or ()) == column.categories:
            continue
        recoded = np.array(
            [*(kept.index(own) if own in kept else len(kept) for own in column.categories), np.nan]
        )
        values = values.copy() if values is site.values else values
        values[:, place] = recoded[np.nan_to_num(values[:, place], nan=-1).astype(int)]
        columns[place] = column.model_copy(update={"categories": (*kept, OTHER)})
        if column.name in renames:
            lost = set(column.categories) - set(kept)
            renames[column.name] = {old: new for old, new in renames[column.name].items() if new not in lost}
    layout = layout.model_copy(update={"columns": tuple(columns), "renamed_categories": renames})
    return replace(site, values=values, layout=layout)


def _without_rare_numbers(site: SiteData) -> SiteData:
    """Their mean and spread would give those rows' values away. Features learn from theirs, and save none."""
    values = site.values
    if values.shape[0] < 2 * FEW or is_sparse(values) or kind_of(site) == "features":
        return site
    distinct = values[site.distinct_rows]
    usual = _usual_values(distinct)
    present, others = np.zeros((2, len(usual)))
    for rows in map(distinct.__getitem__, row_blocks(distinct)):
        present += (~np.isnan(rows)).sum(axis=0)
        others += ((rows < usual) | (rows > usual)).sum(axis=0)
    is_rare = (present < 2 * FEW) | (others < FEW)
    if not len(places := np.flatnonzero(is_rare & (site.layout.category_counts == 0) & (present > 0))):
        return site
    values = values.copy()
    constants = np.where(present[places] < 2 * FEW, np.nan, usual[places])
    values[:, places] = np.where(np.isnan(values[:, places]), np.nan, constants)
    return replace(site, values=values)


def _usual_values(values: Matrix) -> Floats:
    """Returns the median of each column's first values: if all but a few are equal, their value."""
    head = values[: 2 * FEW - 1]
    usual = np.median(head, axis=0)
    for place in np.flatnonzero(np.isnan(usual)):
        own = values[~np.isnan(values[:, place]), place][: len(head)]
        usual[place] = np.median(own) if len(own) else np.nan
    return np.asarray(usual)
