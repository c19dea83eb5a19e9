"""A source's side of the method: its summary, its first layer, and its reply to each request."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fedcwan.client.bridge_means import UnitMeans
from fedcwan.client.skill import class_similarity, cross_validated_recall
from fedcwan.client.summary import ClassStatistics, class_statistics
from fedcwan.common.arrays import Floats, Ints, row_blocks, sample_rows, unit_rows
from fedcwan.common.bridge import Bridge
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.matching import class_indices
from fedcwan.common.messages import (
    Acknowledgement,
    ClassMeans,
    ErrorCode,
    Failure,
    PrivateSummary,
    Reply,
    Request,
    Summary,
    SummaryRequest,
    Verdict,
)
from fedcwan.common.preparation import fit_reduced
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study

if TYPE_CHECKING:
    from fedcwan.client.private_units import PrivateUnits


class Source(ABC):
    """Replies depend only on what the source was made from, the request and `first_layer`."""

    def __init__(self, study: Study, classes: Ints, labels: Ints, secret: int, device: str) -> None:
        """`labels` are indices into `classes`, which are indices into the study's."""
        self.study, self.classes = study, classes
        # All that changes from round to round. None until the first training round.
        self.first_layer: tuple[Floats, ...] | None = None
        self._labels, self._secret, self._device = labels, secret, device

    def answer(self, round_number: int, request: Request) -> Reply:
        if isinstance(request, Verdict):
            return Acknowledgement()
        if not len(self.classes):
            return Failure(error=ErrorCode.TOO_FEW_ROWS)
        if isinstance(request, SummaryRequest):
            return self._summary()
        # Imported late, so that a site can check its summary and connect without waiting for torch.
        from fedcwan.client.training import train_round

        rng = np.random.default_rng([self._secret, round_number])
        means, spreads, self.first_layer = train_round(
            self._rows, self._labels, self.classes, self.first_layer, request, rng, self._device
        )
        # Apart from the first layer's, so that a bridge's lot is the same whatever else was asked.
        lot = np.random.default_rng([self._secret, int(request.bridge.digest, 16)])
        units = self._unit_means(request.bridge, lot)
        return ClassMeans(classes=self.classes, means=means, spreads=spreads, **units._asdict())

    @abstractmethod
    def _unit_means(self, bridge: Bridge, rng: np.random.Generator) -> UnitMeans: ...

    @abstractmethod
    def _summary(self) -> PrivateSummary | Summary: ...

    @property
    @abstractmethod
    def _rows(self) -> Floats:
        """What the first layer sees."""


class PrivateSource(Source):
    """Its first layer sees only the summary. Its rows are seen only by `units`, within the budget."""

    def __init__(self, units: "PrivateUnits", study: Study, secret: int, device: str = "cpu") -> None:
        summary, self.units = units.summary, units
        labels = np.arange(len(summary.classes)).repeat(DEFAULTS.synthetic_rows)
        super().__init__(study, summary.classes, labels, secret, device)
        self._released = summary

    def _summary(self) -> PrivateSummary:
        return self._released

    def _unit_means(self, bridge: Bridge, rng: np.random.Generator) -> UnitMeans:
        return self.units(bridge, rng)

    @cached_property
    def _rows(self) -> Floats:
        """Gaussian rows about the class means, along the axes on which those differ most."""
        summary = self._released
        means = (summary.code_means if summary.code_means.any() else summary.similarity).astype(float)
        sizes, axes = np.linalg.eigh(means @ means.T)
        centres = (axes * np.sqrt(sizes.clip(0)))[self._labels, -DEFAULTS.source_components :]
        spread = 1 if summary.code_means.any() else 1 / np.sqrt(centres.shape[1])
        rows = np.random.default_rng(self._secret).normal(centres, spread)
        return unit_rows(rows).astype(np.float32)


class ExactSource(Source):
    """For a site that has lifted its bound, and for simulation."""

    def __init__(
        self,
        data: SiteData,
        study: Study,
        secret: int,
        min_rows: int = DEFAULTS.min_rows,
        device: str = "cpu",
        *,
        may_be_pooled: bool = False,
    ) -> None:
        labels = class_indices(data, study)
        counts = np.bincount(labels[labels >= 0], minlength=len(study.classes))
        classes = np.flatnonzero(counts >= min_rows).astype(np.int32)
        # Small classes go before anything is computed, or subtraction would give them back.
        rows = np.flatnonzero(np.isin(labels, classes))
        super().__init__(study, classes, np.searchsorted(classes, labels[rows]), secret, device)
        self._row_counts, self._min_rows = counts[classes].astype(np.int32), min_rows
        self._may_be_pooled = may_be_pooled
        self._data = replace(data, ids=None, people=None)
        if len(rows) < len(labels):
            self._data = self._data.take(rows)

    @cached_property
    def statistics(self) -> ClassStatistics:
        return class_statistics(self._data, self._labels, self.study, self._min_rows)

    @cached_property
    def _rows(self) -> Floats:
        # The sample does not depend on the secret, so that what a site approves is what it sends.
        values, sample = self._data.values, sample_rows(len(self._labels), DEFAULTS.preparation_rows)
        preparation, encoded = fit_reduced(self._data.take(sample), DEFAULTS.source_components)
        if len(sample) == len(self._labels):
            return preparation.normalise(preparation.project(encoded))
        rows = np.empty((len(self._labels), preparation(values[:1]).shape[1]), np.float32)
        for block in row_blocks(values):
            rows[block] = preparation(values[block])
        return rows

    def _unit_means(self, bridge: Bridge, rng: np.random.Generator) -> UnitMeans:
        return self.statistics.units(bridge, rng)

    def _summary(self) -> Summary:
        return Summary(
            classes=self.classes,
            row_counts=self._row_counts,
            recall=cross_validated_recall(self._rows, self._labels).astype(np.float32),
            similarity=class_similarity(self._rows, self._labels).astype(np.float32),
            codes=self.statistics.codes.astype(np.int32),
            code_means=self.statistics.means.astype(np.float32),
            covariance=self.statistics.covariance.astype(np.float32),
            may_be_pooled=self._may_be_pooled,
        )


def exact_summary(data: SiteData, study: Study) -> Summary | None:
    """Returns a summary that may be pooled, or None if no class has enough rows."""
    reply = ExactSource(data, study, 0, may_be_pooled=True).answer(0, SummaryRequest())
    return reply if isinstance(reply, Summary) else None
