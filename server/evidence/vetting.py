"""Finds out whether columns of the same name mean the same. Every figure here is a natural log of odds."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax, logsumexp

from fedcwan.common.arrays import Floats, Ints, unit_rows
from fedcwan.common.site_data import Column
from fedcwan.server.evidence.contrasts import Contrasts, pool, sameness
from fedcwan.server.evidence.shared_rows import SharedRows

PERMUTATIONS = 24
# Correlations are indirect evidence, which a few telling labels must be able to overturn.
MOST_STRUCTURE_ODDS = 6.0
# Even a sound column's contrast differs between sites by about this share.
SITE_SLACK = 0.5
# Before any evidence, against one column being wrong.
COLUMN_FAULT_ODDS = 2.0
REVERSED_ODDS = 1.0
_NUMBERED = re.compile(r"(\w|col|column|var|feat|feature|attr|field|dim|pc|unnamed)\W*_?\d+", re.IGNORECASE)


def name_odds(columns: Sequence[Column]) -> float:
    """Before any evidence: "age" probably means the same at two sites, while "f3" may well not."""
    numbered = sum(bool(_NUMBERED.fullmatch(column.name)) for column in columns)
    return -0.5 if 2 * numbered > len(columns) else 1.0


def label_odds(log_likelihoods: Floats, labels: Ints) -> tuple[float, float]:
    """That the target's labels follow the partners' classifier, and that they oppose it, against chance."""
    known = labels >= 0
    counts = np.bincount(labels[known], minlength=log_likelihoods.shape[1])
    if np.count_nonzero(counts) < 2:
        return 0.0, 0.0
    scores = log_likelihoods[known] - log_likelihoods[known].mean(axis=0)
    # Likelihoods from many columns are far too sure of themselves.
    scores = scores / max(float((scores - scores.mean(axis=1, keepdims=True)).std()) / 2, 1)
    with np.errstate(divide="ignore"):
        chance = np.log(counts / counts.sum())
    truth = np.arange(len(scores)), labels[known]

    def odds(sign: int) -> float:
        fits = [log_softmax(sign * heat * scores + chance, axis=1)[truth].sum() for heat in (0.4, 0.7, 1.0)]
        return float(logsumexp(fits, b=1 / 3) - chance[labels[known]].sum())

    return odds(1), odds(-1)


def structure_odds(shared: SharedRows, contrasts: Contrasts) -> float:
    """Columns that part the same classes must be correlated in the target's rows, labelled or not.

    The correlations that the contrasts imply are compared with those of the contrasts in other orders.
    """
    means = shared.means(contrasts)
    places = np.flatnonzero(contrasts.known.any(axis=0))
    if len(np.unique(shared.columns[places])) < 2:
        return 0.0
    rng = np.random.default_rng(0)
    count = PERMUTATIONS * (8 if means.size < 2000 else 1)
    shuffled = np.array([shared.energy(means[:, rng.permutation(means.shape[1])]) for _ in range(count)])
    spread = float(shuffled.std()) + 1e-9
    observed = (float(shared.energy(means)) - float(shuffled.mean())) / spread
    implied = shared.implied_energy(means) / spread
    # Uneven classes and weak signal leave less than the contrasts imply; other correlations add to it.
    centres = implied * np.array([0.3, 0.7, 1.5])
    widths = np.hypot(1, centres / 2)
    same = logsumexp(-(((observed - centres) / widths) ** 2) / 2 - np.log(widths), b=1 / 3)
    return float(np.clip(same + observed**2 / 2, -MOST_STRUCTURE_ODDS, MOST_STRUCTURE_ODDS))


def column_odds(shared: SharedRows, own: Contrasts, others: Contrasts | None, labels: Ints) -> Floats:
    """For each measure: that the column means what the target's does, not the opposite or another thing.

    A column is at fault if the source is the odd one out, or if all partners together differ from the target.
    """
    whole = own if others is None else pool([own, others], [1.0, 1.0])
    rest = shared.means(whole)
    together = _column_odds(_target_fits(shared, rest, rest, labels))
    if others is None:
        return together
    ours, theirs = own.alongside(others)
    sizes = (ours.values**2 + theirs.values**2) / 2
    variances = 1 / np.maximum(ours.rows, 1e-6) + 1 / np.maximum(theirs.rows, 1e-6) + 0.02
    terms = ours.values * theirs.values, sizes, sizes * variances
    fits = _factor_fits(shared, *(term.sum(axis=0) for term in terms))
    return np.minimum(together, _column_odds(fits + _target_fits(shared, shared.means(own), rest, labels)))


def _target_fits(shared: SharedRows, means: Floats, rest: Floats, labels: Ints) -> Floats:
    """What the target's correlations and its labelled rows say of each column's `means`."""
    fits = _factor_fits(shared, *shared.correlation_with_rest(means, rest))
    if len(np.unique(labels[labels >= 0])) > 1:
        expected = means[labels[labels >= 0]]
        expected = expected - expected.mean(axis=0)
        squares = (expected**2).sum(axis=0)
        fits += _factor_fits(shared, (expected * shared.values[labels >= 0]).sum(axis=0), squares, squares)
    return fits


def _factor_fits(shared: SharedRows, products: Floats, squares: Floats, noise: Floats) -> Floats:
    """The log-likelihoods that a witness's contrast is 1, 0 or -1 times the source's.

    It estimates that factor as `products` over `squares`; `noise` is the variance of the products.
    """
    products, squares, noise = (
        np.bincount(shared.columns, terms)[shared.columns].astype(float)
        for terms in (products, squares, noise)
    )
    sizes = np.bincount(shared.columns)[shared.columns]
    # A column's last category only repeats what the others say.
    noise = noise * sizes / np.maximum(sizes - 1, 1)
    precision = squares**2 / (noise + (SITE_SLACK * squares) ** 2 + 1e-12)
    factor = np.clip(products / np.maximum(squares, 1e-12), -2, 2)
    return np.asarray(-((factor - np.array([[1], [0], [-1]])) ** 2) * precision / 2)


def _column_odds(fits: Floats) -> Floats:
    return np.asarray(fits[0] - logsumexp(fits[1:], axis=0, b=np.array([[0.2], [0.8]])))


def misplaced_classes(own: Contrasts, reference: Contrasts) -> Ints:
    """The classes that fit the reference far better under each other's names."""
    own, reference = own.alongside(reference)
    classes = np.flatnonzero(own.known.any(axis=1))
    if len(classes) < 2 or (cells := own.known.sum() / len(classes)) < 3:
        return classes[:0]
    if len(classes) == 2:
        return (
            classes if sameness(Contrasts(-own.values, own.rows), reference) > REVERSED_ODDS else classes[:0]
        )
    cosines = unit_rows(own.values[classes]) @ unit_rows(reference.values[classes]).T
    _, best = linear_sum_assignment(cosines, maximize=True)
    matched = cosines[np.arange(len(classes)), best]
    # Unrelated columns let some order fit by luck, the more so the fewer they are.
    luck = np.sqrt(2 * np.log(len(classes)) / min(cells, 60))
    if matched.mean() < min(luck + 0.05, 0.85):
        return classes[:0]
    moved = matched - cosines.diagonal() > 0.25 + luck / 3
    # A class has moved only if the one whose place it took has moved too.
    return np.asarray(classes[moved & moved[best]])
