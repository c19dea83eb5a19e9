"""Brings the rows of all sites into one place."""

from collections.abc import Callable

from fedcwan.common.arrays import Floats
from fedcwan.common.matching import class_indices
from fedcwan.common.preparation import fit_plain
from fedcwan.common.site_data import SiteData
from fedcwan.simulations.pooled.domains import Domain, Domains
from fedcwan.simulations.problem import Problem


def plain_rows(site: SiteData) -> Floats:
    """Each site is prepared on its own, as in CWAN's paper."""
    return fit_plain(site)(site.values)


def pool(problem: Problem, prepare: Callable[[SiteData], Floats] = plain_rows) -> Domains:
    target, *sources = (
        Domain(site.name, prepare(site), class_indices(site, problem.study))
        for site in (problem.target, *problem.sources)
    )
    return Domains(target, tuple(map(_labelled_only, sources)), len(problem.study.classes), problem)


def _labelled_only(source: Domain) -> Domain:
    known = source.labelled
    return source if known.all() else Domain(source.name, source.rows[known], source.labels[known])
