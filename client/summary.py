"""A source's class statistics on the shared columns, from all its rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedcwan.client.bridge_means import ExactUnits
from fedcwan.client.isolation import ATTEMPTS, ROWS_PER_CODE, are_isolated, hat_precision, rounded
from fedcwan.client.small_groups import SmallGroups
from fedcwan.common.arrays import Flags, Floats, Ints, Matrix, class_sums, dense, row_blocks, sample_rows
from fedcwan.common.data.shared_codes import SharedVariables
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import MOST_COVARIANCE_CODES
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


class ClassStatistics(NamedTuple):
    # Indices into the study's codes.
    codes: Ints
    # Classes by codes; 0 where a class has too few values.
    means: Floats
    # Codes by codes, within classes; empty where it may not be sent.
    covariance: Floats
    # The value codes that the site has, and which of them each class withholds.
    variables: Ints
    withheld: Flags
    # The same rows' class means on a bridge.
    units: ExactUnits
    # Rows that are left out, for the covariance would give them away.
    isolated: int = 0


def class_statistics(data: SiteData, labels: Ints, study: Study, min_rows: int) -> ClassStatistics:
    """`labels` number the classes that are reported on, from 0."""
    shared, rows = SharedVariables.of(data, study), np.arange(len(labels))
    whole = moments = _Moments(shared, labels, min_rows)
    # A row that the covariance would give away leaves the means too, or subtraction would show it.
    for _ in range(ATTEMPTS):
        if not moments.has_covariance:
            break
        if not (is_isolated := moments.isolated()).any():
            return moments.statistics(covariance=True)._replace(isolated=len(labels) - len(rows))
        rows = rows[~is_isolated]
        if np.bincount(labels[rows], minlength=labels.max() + 1).min() < min_rows:
            break
        moments = _Moments(replace(shared, values=shared.values[rows]), labels[rows], min_rows)
    return whole.statistics(covariance=False)


class _Moments:
    def __init__(self, shared: SharedVariables, labels: Ints, min_rows: int) -> None:
        self._shared, self._labels, self._min_rows = shared, labels, min_rows
        self._groups, self._sizes = SmallGroups(shared, labels, min_rows), np.bincount(labels)[:, None]
        # Rare traits go before any centre or scale is computed, or subtraction would give them back.
        self._coding = shared.fit(self._groups.rows(sample_rows(len(labels), DEFAULTS.preparation_rows)))
        counts = self._sizes * ~self._groups.unreported[:, self._coding.variables]
        # A contrast needs two classes.
        self._codes = np.flatnonzero(np.count_nonzero(counts, axis=0) >= 2)
        counts, is_narrow = counts[:, self._codes], len(self._codes) <= MOST_COVARIANCE_CODES
        sums, squares = np.zeros(counts.shape), np.zeros(len(self._codes))
        products = np.zeros((len(self._codes) * is_narrow,) * 2)
        for block, codes in self._blocks():
            sums += class_sums(codes, labels[block], len(counts))
            squares += (codes * codes).sum(axis=0)
            if is_narrow:
                products += dense(codes.T @ codes)
        rows = counts.sum(axis=0)
        variances = squares / rows - (sums.sum(axis=0) / rows) ** 2
        kept = np.flatnonzero(variances > 1e-10 * squares / rows + 1e-20)
        self._codes, self._counts, self._sums = self._codes[kept], counts[:, kept], sums[:, kept]
        self._scales = np.sqrt(variances[kept]) if shared.study.shared_as_features else np.ones(len(kept))
        self.has_covariance = is_narrow and len(labels) >= ROWS_PER_CODE * len(kept) > 0
        if self.has_covariance:
            self._scatter = products[np.ix_(kept, kept)] - self._sums.T @ (self._sums / self._sizes)

    def _blocks(self) -> Iterator[tuple[slice, Matrix]]:
        for block in row_blocks(self._shared.values):
            yield block, self._coding(self._groups.rows(block))[:, self._codes].astype(np.float64, copy=False)

    def isolated(self) -> Flags:
        means, rows = self._sums / self._sizes, len(self._labels)
        precision, total = hat_precision(self._scatter / np.outer(self._scales, self._scales))
        residuals = (
            (dense(codes) - means[self._labels[block]]) / self._scales for block, codes in self._blocks()
        )
        return np.concatenate(
            [are_isolated(own, precision, total / rows, self._min_rows) for own in residuals]
        )

    def statistics(self, *, covariance: bool) -> ClassStatistics:
        variables, groups = self._coding.variables[self._codes], self._groups
        within: Floats = np.zeros((0, 0))
        steps = groups.steps_off_usual(self._sums, variables)
        if covariance:
            # The stand-ins vary as real rows would, or their means would look far surer than they are.
            scatter = self._scatter + np.diag(groups.stand_in * np.square(steps).sum(axis=0))
            if (coding := self._coding.coding) is not None:
                scatter += groups.merged_scatter(variables) * np.outer(*[coding.scales[variables]] * 2)
            within = scatter / (np.outer(self._scales, self._scales) * (len(self._labels) - len(self._sizes)))
            within = rounded(within, len(self._labels), self._min_rows)
        sums = self._sums + groups.stand_in * steps
        centred = sums / self._sizes - sums.sum(axis=0) / self._counts.sum(axis=0)
        means, measures = np.where(self._counts > 0, centred, 0) / self._scales, self._shared.measures
        withheld = self._groups.withheld[:, : len(measures)]
        codes = self._coding.indices[self._codes]
        inputs = measures[:0] if self._shared.study.shared_as_features else np.intersect1d(measures, codes)
        units = ExactUnits(self._shared, self._labels, groups, self._coding, inputs, self._min_rows)
        return ClassStatistics(codes, means, within, measures, withheld, units)
