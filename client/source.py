"""A source's side of the method: its rows, its first layer, and its reply to each request."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fedcwan.client.shared_statistics import shared_statistics
from fedcwan.client.skill import class_similarity, cross_validated_recall
from fedcwan.common.arrays import Floats, sample_by_class
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.matching import class_indices
from fedcwan.common.messages import (
    Acknowledgement,
    ErrorCode,
    Failure,
    Reply,
    Request,
    Summary,
    SummaryRequest,
    Verdict,
)
from fedcwan.common.preparation import fit_reduced
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


class Source:
    """Replies depend only on the data, the study, `secret`, the request and `first_layer`."""

    def __init__(
        self,
        data: SiteData,
        study: Study,
        secret: int,
        min_rows: int = DEFAULTS.min_rows,
        device: str = "cpu",
    ) -> None:
        self.study = study
        # All that changes from round to round. None until the first training round.
        self.first_layer: tuple[Floats, ...] | None = None
        self._secret = secret
        self._min_rows = min_rows
        self._device = device
        labels = class_indices(data, study)
        counts = np.bincount(labels[labels >= 0], minlength=len(study.classes))
        self.classes = np.flatnonzero(counts >= min_rows).astype(np.int32)
        self._row_counts = counts[self.classes].astype(np.int32)
        # Small classes go before anything is computed, or subtraction would give them back.
        rows = np.flatnonzero(np.isin(labels, self.classes))
        # The sample does not depend on the secret, so that what a site approves is what it sends.
        most = max(DEFAULTS.source_rows // max(len(self.classes), 1), 20 * min_rows)
        rows = rows[sample_by_class(labels[rows], most, np.random.default_rng(0))]
        self._data = replace(data, ids=None).take(rows)
        # Indices into `classes`.
        self._labels = np.searchsorted(self.classes, labels[rows])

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
        reply, self.first_layer = train_round(
            self._rows, self._labels, self.classes, self.first_layer, request, rng, self._device
        )
        return reply

    @cached_property
    def _rows(self) -> Floats:
        preparation, encoded = fit_reduced(self._data, DEFAULTS.source_components)
        return preparation.normalise(preparation.project(encoded))

    def _summary(self) -> Summary:
        shared = shared_statistics(self._data, self._labels, self.study, self._min_rows)
        return Summary(
            classes=self.classes,
            row_counts=self._row_counts,
            recall=cross_validated_recall(self._rows, self._labels).astype(np.float32),
            similarity=class_similarity(self._rows, self._labels).astype(np.float32),
            measures=shared.measures.astype(np.int32),
            measure_means=shared.means.astype(np.float32),
            measure_counts=shared.counts.astype(np.int32),
            measure_spreads=shared.spreads.astype(np.float32),
        )
