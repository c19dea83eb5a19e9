"""Draws the bridge's units: at random for the first round, and near the useful ones for the second."""

from collections.abc import Sequence

import numpy as np

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.bridge import FACTORS, GENTLE, Bridge
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import AnySummary
from fedcwan.common.study import Study

BRIDGE = DEFAULTS.bridge
# A factor with this bias and no weight is 1.
OPEN = 20.0
# Linear effects that add up to this many standard deviations steer a third of the draw, and none over half.
FAINT = 0.5


def first_bridge(
    study: Study, own: Ints, summaries: Sequence[AnySummary], rng: np.random.Generator
) -> Bridge:
    """Returns units on the target's `own` measures. Those on which classes differ are drawn more often."""
    has = _measures_of(study, summaries)
    effects = np.zeros(has.shape)
    for at, summary in enumerate(summaries):
        counts = summary.row_counts.astype(float)
        noise = np.square(getattr(summary, "sum_noise", 0.0)) * (1 / counts).sum()
        chance = (len(counts) + noise) / counts.sum()
        excess = np.average(np.square(summary.code_means, dtype=float), axis=0, weights=counts) - chance
        effects[at, has[at]] = np.sqrt(excess.clip(0))[: has[at].sum()]
    rows = _rows_of(summaries)
    columns = np.array(study.measure_columns)
    sizes = np.bincount(columns)[columns]
    # Of two categories, one says it all.
    is_usable = np.isin(np.arange(len(columns)), own) & ~((sizes == 2) & (np.diff(columns, prepend=-1) == 0))
    even, telling = (is_usable * (rows @ part) for part in (has / np.sqrt(sizes), effects))
    if not even.any():
        return Bridge.empty()
    odds = even / even.sum() + telling / (telling.sum() + FAINT * rows.sum())
    most = np.clip(np.average(rows, weights=rows) // BRIDGE.rows_per_input, 2 * FACTORS, BRIDGE.most_inputs)
    order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds)]
    measures, spare = np.sort(order[: int(most)]), order[int(most) : BRIDGE.most_inputs]
    odds[order[int(most) :]] = 0
    count = min(BRIDGE.width, BRIDGE.units_per_input * len(measures))
    rules = _rules(_coverage(has * odds, rows, count, rng), rng)
    is_open = np.arange(FACTORS) > rng.integers(FACTORS, size=(count, 1))
    inputs = np.where(is_open, rules.inputs[:, :1], rules.inputs)
    rules = Bridge(inputs, rules.weight * ~is_open, np.where(is_open, OPEN, rules.bias))
    # The spare inputs' linear units come last, so that no message's size depends on the sites' rows.
    return _joined(_linear_units(study, measures), rules, _linear_units(study, spare))


def next_bridge(
    bridge: Bridge, worth: Floats, study: Study, summaries: Sequence[AnySummary], rng: np.random.Generator
) -> Bridge:
    """Keeps the units of most `worth`, and replaces the others by useful ones with one factor changed."""
    is_linear = bridge.is_linear
    worth, count = ~is_linear * (worth + 1e-12), int((~is_linear).sum())
    best = np.argsort(-worth, kind="stable")[: round(BRIDGE.kept_share * count)]
    parents = bridge.take(rng.choice(bridge.width, count - len(best), p=worth / worth.sum()))
    has = _measures_of(study, summaries)
    odds = np.bincount(bridge.inputs.ravel(), (worth[:, None] * (bridge.weight != 0)).ravel(), has.shape[1])
    # A new input must be one that some site has together with the others.
    together = has[:, parents.inputs].all(axis=2).T @ (has * _rows_of(summaries)[:, None])
    fresh = _rules(together * odds + 1e-12 * odds, rng)
    is_changed = np.arange(FACTORS) == rng.integers(FACTORS, size=(parents.width, 1))
    inputs, weight, bias = (np.where(is_changed, *pair) for pair in zip(fresh, parents, strict=True))
    children = Bridge(inputs, weight, bias + weight * rng.normal(0, BRIDGE.jitter, bias.shape))
    # A small site reports on the first units only, so the kept ones must not crowd out the new.
    order = np.argsort(np.concatenate([2 * np.arange(len(best)), np.arange(children.width)]), kind="stable")
    first, rules = int(is_linear.argmin()), _joined(bridge.take(best), children).take(order)
    return _joined(bridge.take(np.arange(first)), rules, bridge.take(np.flatnonzero(is_linear)[first:]))


def _measures_of(study: Study, summaries: Sequence[AnySummary]) -> np.ndarray:
    """Returns which measures each site has, with shape (sites, measures)."""
    return np.array([np.isin(np.arange(len(study.measure_columns)), own.codes) for own in summaries])


def _rows_of(summaries: Sequence[AnySummary]) -> Floats:
    """Returns each site's rows, as far as more would not help: no claim can then take all the units."""
    return np.minimum([own.row_counts.sum(dtype=float) for own in summaries], 10 * BRIDGE.width)


def _coverage(odds: Floats, rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Returns, for each unit, the `odds` of a site that is drawn by its rows."""
    rows = rows * odds.any(axis=1)
    return np.asarray(odds[rng.choice(len(odds), count, p=rows / rows.sum())])


def _rules(odds: Floats, rng: np.random.Generator) -> Bridge:
    """Returns units with random thresholds, on inputs drawn by `odds`, which has shape (units, measures)."""
    shape, totals = (len(odds), FACTORS), odds.cumsum(axis=1)
    inputs = (totals[:, None] <= (rng.random(shape) * totals[:, -1:])[..., None]).sum(axis=2)
    weight = rng.choice([-1, 1], shape) * BRIDGE.steepness * rng.lognormal(0, 0.5, shape)
    return Bridge(inputs, weight, -weight * rng.random(shape))


def _linear_units(study: Study, measures: Ints) -> Bridge:
    """Returns a unit for each measure's value, and one for each number's bend."""
    numbers = measures[study.are_numbers(measures)]
    return _joined(_linear(measures, (GENTLE, 0, 0)), _linear(numbers, (GENTLE, -GENTLE, 0)))


def _linear(measures: Ints, slopes: tuple[float, ...]) -> Bridge:
    weight = np.tile(np.array(slopes, float), (len(measures), 1))
    return Bridge(measures[:, None].repeat(FACTORS, axis=1), weight, np.where(weight, -weight / 2, OPEN))


def _joined(*bridges: Bridge) -> Bridge:
    inputs, weight, bias = map(np.concatenate, zip(*bridges, strict=True))
    return Bridge(inputs.astype(np.int32), weight.astype(np.float32), bias.astype(np.float32))
