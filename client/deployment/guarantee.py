"""A site's privacy bound in plain words: what it promises, what it costs, and how much is spent."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from fedcwan.client.deployment.site import Site
from fedcwan.client.privacy import rho_of, total_epsilon
from fedcwan.client.private_summary import rows_in_use
from fedcwan.common.arrays import Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.matching import class_indices
from fedcwan.common.messages import PrivateSummary

_DELTA = f"δ = {DEFAULTS.privacy.delta:f}"


def guarantee(site: Site) -> Iterator[str]:
    if site.release is None:
        yield "The bound is lifted: exact statistics leave, under the small-group rules."
        yield "This is disclosure control, not differential privacy."
        return
    summary, reserve = site.release
    labels = class_indices(site.data, site.study)
    rows = rows_in_use(site.data, labels)
    unit = "row" if site.data.people is None else "person"
    yield (
        f"All that leaves is differentially private, at ε = {summary.epsilon:g} and {_DELTA} for each "
        f"{unit}, whatever the server sends."
    )
    right = NormalDist().cdf(np.sqrt(rho_of(summary.epsilon) / 2))
    yield (
        f"Someone who knows every other row, and guesses at even odds whether a {unit} is in this file, is "
        f"right at most about {100 * right:.0f} times in 100. Tossing a coin gives 50."
    )
    if site.data.people is None:
        yield "If one person can have several rows, name the column that tells people apart with --id."
    else:
        yield (
            f"People are told apart by {site.data.people.column!r}; if that is wrong, give --id. One row of "
            f"each is used, and none without an id: {len(rows):,} of {np.count_nonzero(labels >= 0):,} rows."
        )
    yield _cost(summary, np.bincount(labels[rows]))
    if reserve is None:
        yield "The summary takes the whole budget, so the rounds see no row."
    else:
        yield (
            f"{reserve.share * reserve.bridges:.0%} of that budget is kept for the rounds, which get "
            f"noisy class means on {reserve.bridges} bridge(s) of the server's choice, and no more."
        )
    history = site.history()
    if history.is_sent:
        yield f"These values left before, and spend no more. Total: {describe_total(history.epsilons)}."
    else:
        yield (
            f"Spent so far: {describe_total(history.epsilons)}. "
            f"Total once these values leave: {describe_total([*history.epsilons, summary.epsilon])}."
        )
    yield f"The noise is drawn once, and kept with that total in {site.folder}. Keep that folder."
    yield "The total is that folder's alone: give every study on the same people the same --state."


def describe_total(epsilons: Sequence[float | None]) -> str:
    bounded = [epsilon for epsilon in epsilons if epsilon is not None]
    total = f"ε = {total_epsilon(bounded):.3g} in {len(bounded)} release(s)"
    if len(bounded) < len(epsilons):
        return "no bound on rows whose exact statistics left" + (
            f", and {total} on others" if bounded else ""
        )
    return total if bounded else "nothing"


def _cost(summary: PrivateSummary, counts: Ints) -> str:
    """A code's variance is about 1, so a mean of n rows has the error 1/n + (noise/n)²."""
    if not summary.sum_noise.any():
        return (
            "Cost: no shared column is measured, so the site tells only of its classes' sizes and likeness."
        )
    counts = counts[counts > 0]
    worth = counts / (1 + summary.sum_noise.max() ** 2 / counts)
    return (
        f"Cost at this site's size: with the noise, the class means of its {counts.sum():,} rows are as "
        f"precise as exact ones of about {worth.sum():,.0f} rows. Fewer shared columns mean less noise."
    )
