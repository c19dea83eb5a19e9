"""Puts all sites into the target's columns, for methods that pass one site's rows through another's model."""

from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.errors import InputError
from fedcwan.common.matching.columns import match_columns
from fedcwan.common.preparation import Preparation, fit_plain
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.pooled.domains import Domains
from fedcwan.simulations.pooled.pooling import pool
from fedcwan.simulations.problem import Problem


def pool_alike(problem: Problem) -> tuple[Domains, Preparation]:
    """Uses the columns that every site has, all prepared as the target's are."""
    target, sources, shared = problem.target, problem.sources, problem.study.shared_columns
    if not sources:
        raise InputError("This method learns from sources alone, and there is none. Add one with --source.")
    columns = [{match.shared for match in match_columns(site, shared)} for site in (target, *sources)]
    if not (common := set.intersection(*columns)):
        raise InputError(
            "This method needs the same columns at every site, and they all share none. Give columns the "
            "same names or, for matrices, give --same-columns. The federated method needs no such columns."
        )
    if target.layout.columns:
        target, *moved = (_in_target_columns(site, problem, common) for site in (target, *sources))
        # Only a table's preparation ignores the columns that were blanked.
        target = target if len(common) == target.layout.width else replace(target, kind="table")
        sources = tuple(moved)
    preparation = fit_plain(target)
    return pool(Problem(target, sources, problem.study), lambda site: preparation(site.values)), preparation


def _in_target_columns(site: SiteData, problem: Problem, common: set[int]) -> SiteData:
    shared, layout = problem.study.shared_columns, problem.target.layout
    places = {match.shared: match.own for match in match_columns(problem.target, shared)}
    values = np.full((len(site.labels), layout.width), np.nan)
    for match in match_columns(site, shared):
        if match.shared not in common:
            continue
        own: Floats = site.values[:, match.own]
        if match.levels is not None and match.measures is not None:
            is_number = shared[match.shared].categories is None
            categories = np.where(match.measures.any(axis=1), match.measures.argmax(axis=1), np.nan)
            # A gap sorts after every level.
            own = np.append(match.measures[:, 0] if is_number else categories, np.nan)[
                match.levels.searchsorted(own)
            ]
        values[:, places[match.shared]] = own
    return replace(site, values=values, layout=layout)
