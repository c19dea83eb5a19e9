"""A private source's summary. It sees the rows only through `Budget`, and no row changes its shape."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedcwan.client.histograms import RankCoding
from fedcwan.client.privacy import Budget, Noise, Noisy
from fedcwan.client.private_units import PrivateUnits, Reserve
from fedcwan.common.arrays import Floats, Ints, Matrix, dense, row_blocks, unit_rows
from fedcwan.common.bridge import BRIDGES
from fedcwan.common.data.shared_codes import SharedVariables, are_wide, unit_features
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.kinds import MIN_FEATURE_WIDTH
from fedcwan.common.matching import class_indices, shared_measures
from fedcwan.common.messages import MAX_CODE, MAX_ROW_COUNT, MOST_COVARIANCE_CODES, PrivateSummary
from fedcwan.common.site_data import Column, Layout, SiteData
from fedcwan.common.study import Study

PRIVACY = DEFAULTS.privacy


@dataclass(frozen=True)
class _Codes:
    """Those of the site's codes that are measured."""

    # Into the study's codes.
    indices: Ints
    variances: Floats
    of_rows: Callable[[slice], Matrix]
    # The length past which a row is shortened.
    bound: float
    # None for wide features.
    coding: RankCoding | None = None


class Release(NamedTuple):
    summary: PrivateSummary
    # None if the summary takes the whole budget.
    reserve: Reserve | None


def rows_in_use(data: SiteData, labels: Ints) -> Ints:
    """Returns the rising numbers of the rows with a class of the study: one for each person, if ids tell."""
    rows = np.flatnonzero(labels >= 0)
    return rows if data.people is None else data.people.one_row_each(rows)


def _in_use(data: SiteData, study: Study) -> tuple[SiteData, Ints]:
    data = replace(data, is_private=True)
    labels = class_indices(data, study)
    if len(rows := rows_in_use(data, labels)) < len(labels):
        return replace(data, ids=None, people=None).take(rows), labels[rows]
    return data, labels


def private_units(data: SiteData, study: Study, release: Release, noise: Noise) -> PrivateUnits:
    data, labels = _in_use(data, study)
    measures, values = shared_measures(data, study)
    return PrivateUnits(*release, measures, values, labels, noise)


def private_release(
    data: SiteData, study: Study, epsilon: float, noise: Noise, *, has_rounds: bool = True
) -> Release:
    (data, labels), budget, n_classes = _in_use(data, study), Budget(epsilon, noise), len(study.classes)
    counts, count_noise = _class_counts(labels, n_classes, budget)
    measures, values = shared_measures(data, study)
    reported = _all_codes(study, measures)
    shared = SharedVariables(study, measures, values, np.arange(0))
    codes = _code(shared if len(measures) else _own_columns(data, study), counts.sum(), budget)
    width, reserve, covariance_share = len(codes.indices), None, PRIVACY.covariance_share
    if has_rounds and len(measures) and not study.shared_as_features:
        reserve = _reserve(codes, counts, min(study.rounds, BRIDGES), budget)
        covariance_share *= 1 - PRIVACY.bridge_share * (reserve is not None)

    def blocks() -> Iterator[tuple[Matrix, Ints]]:
        return ((codes.of_rows(block), labels[block]) for block in row_blocks(data.values))

    products, sums = None, Noisy(np.zeros((n_classes, 0)), 0.0)
    is_paired = len(reported) <= MOST_COVARIANCE_CODES and not are_wide(study, measures)
    if (
        width
        and len(measures)
        and is_paired
        and _is_covariance_useful(codes, counts, budget.noise_at(covariance_share))
    ):
        rows_only = (rows for rows, _ in blocks())
        products = budget.products(rows_only, width, codes.bound, covariance_share)
    if width:
        sums = budget.class_sums(blocks(), (n_classes, width), codes.bound, budget.left)
    means = sums.values / counts[:, None] - sums.values.sum(axis=0) / counts.sum()
    skill, score = _signal(means, counts, sums.noise, codes.variances)

    code_means, sum_noise = np.zeros((n_classes, len(reported))), np.zeros(len(reported))
    covariance, places = np.zeros((len(reported) * is_paired,) * 2), np.searchsorted(reported, codes.indices)
    if len(measures):
        code_means[:, places], sum_noise[places] = means, sums.noise
    if products is not None:
        covariance[np.ix_(places, places)] = _within(products.values, sums, counts, count_noise)
    directions = unit_rows(means - means.mean(axis=0))
    summary = PrivateSummary(
        epsilon=epsilon,
        classes=np.arange(n_classes, dtype=np.int32),
        row_counts=counts.round().clip(1, MAX_ROW_COUNT).astype(np.int32),
        count_noise=count_noise,
        skill=skill,
        skill_score=score,
        similarity=(directions @ directions.T).clip(-1, 1).astype(np.float32),
        codes=reported.astype(np.int32),
        code_means=code_means.clip(-MAX_CODE, MAX_CODE).astype(np.float32),
        sum_noise=sum_noise.astype(np.float32),
        covariance=covariance.clip(-1e3, 1e3).astype(np.float32),
        covariance_noise=0.0 if products is None else products.noise / counts.sum(),
    )
    return Release(summary, reserve)


def _reserve(codes: _Codes, counts: Floats, bridges: int, budget: Budget) -> Reserve | None:
    """Sets part of the budget aside, at a site that is large enough for the summary not to miss it."""
    noise = codes.bound * budget.noise_at(budget.left * (1 - PRIVACY.bridge_share))
    needed = PRIVACY.bridge_rows * (budget.noise_at(1) / Budget(PRIVACY.epsilon).noise_at(1)) ** 2
    if codes.coding is None or counts.sum() < needed or noise**2 > PRIVACY.bridge_noise * np.sort(counts)[-2]:
        return None
    share = budget.set_aside(budget.left * PRIVACY.bridge_share)
    return Reserve(share / bridges, bridges, *codes.coding.bridge_inputs())


def _class_counts(labels: Ints, n_classes: int, budget: Budget) -> Noisy:
    """Returns counts of at least 1, drawn together as far as they differ by noise alone (James and Stein)."""
    [counts], noise = budget.histograms([(labels, n_classes)], PRIVACY.count_share)
    deviations = counts - counts.mean()
    kept = max(1 - max(n_classes - 3, 0) * noise**2 / (deviations @ deviations + 1e-9), 0)
    return Noisy((counts.mean() + kept * deviations).clip(1), noise)


def _all_codes(study: Study, measures: Ints) -> Ints:
    """Returns every code that a site with these measures could have, whatever its rows."""
    if study.shared_as_features:
        return measures
    gaps = len(study.measure_columns) + np.unique(study.code_columns[measures])
    return np.concatenate([measures, gaps, study.first_bend + measures[study.are_numbers(measures)]])


def _own_columns(data: SiteData, study: Study) -> SharedVariables:
    """For a site that shares no column. Its own show which classes are alike, and their means stay here."""
    width = data.layout.width
    columns = data.layout.columns or tuple(Column(name=str(index)) for index in range(width))
    as_features = data.kind == "features" if data.kind else width >= MIN_FEATURE_WIDTH
    as_features &= not data.layout.category_counts.any()
    own = Study(classes=study.classes, shared_columns=columns, shared_as_features=as_features)
    named = replace(data, layout=Layout(width=width, columns=columns))
    return SharedVariables(own, *shared_measures(named, own), np.arange(0))


def _code(shared: SharedVariables, rows: float, budget: Budget) -> _Codes:
    study, width = shared.study, len(shared.measures)
    if are_wide(study, shared.measures):
        return _Codes(
            shared.measures, np.ones(width), lambda block: unit_features(shared.rows(block)), np.sqrt(width)
        )
    as_table = study.model_copy(update={"shared_as_features": False})
    coding = RankCoding(replace(shared, study=as_table, values=dense(shared.values)), rows, budget)
    kept = np.flatnonzero(np.isin(coding.indices, _all_codes(study, shared.measures)))
    variances = coding.variances[kept]
    bound = PRIVACY.row_length * float(np.sqrt(variances.sum()))
    return _Codes(coding.indices[kept], variances, lambda block: coding(block)[:, kept], bound, coding)


def _is_covariance_useful(codes: _Codes, counts: Floats, noise: float) -> bool:
    return bool(codes.bound**2 * noise / np.sqrt(2) / counts.sum() < PRIVACY.covariance_noise)


def _within(products: Floats, sums: Noisy, counts: Floats, count_noise: float) -> Floats:
    """Returns the pooled covariance. A class whose count may be all noise is left in the total."""
    shown = counts > PRIVACY.count_score * count_noise
    between = (sums.values[shown].T / counts[shown]) @ sums.values[shown]
    between -= sums.noise**2 * (1 / counts[shown]).sum() * np.eye(len(between))
    return np.asarray((products - between) / counts.sum())


def _signal(means: Floats, counts: Floats, sum_noise: float, variances: Floats) -> tuple[float, float]:
    """Returns the part of the classes' differences that is not chance, and the same in standard errors.

    How the codes are correlated is not known, so the error is that of codes that all repeat each other.
    """
    if not (width := len(variances)):
        return 0.0, 0.0
    privacy, sampling = width * (sum_noise / counts) ** 2, variances.sum() / counts
    weights, contrasts = 1 / (privacy + sampling), len(counts) - 1
    ratio = weights @ np.square(means - weights @ means / weights.sum()).sum(axis=1) / contrasts
    sampled = np.mean(sampling * weights)
    error = np.sqrt(2 * (sampled**2 + (1 - sampled**2) / width) / contrasts)
    return float(1 - 1 / max(ratio, 1)), float((ratio - 1) / error)
