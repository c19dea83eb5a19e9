"""The target's rows, prepared for training."""

from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import Floats, Ints, sample_by_class
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.matching import class_indices
from fedcwan.common.preparation import fit_reduced
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.evidence.shared_rows import SharedRows
from fedcwan.server.model import Model
from fedcwan.server.teacher.teacher import Teacher

SPARE_EVERY = 8


class Target:
    """Past `DEFAULTS.target_rows`, training sees a sample and the model labels the rest."""

    def __init__(self, data: SiteData, study: Study, rng: np.random.Generator) -> None:
        self.data, self.study = data, study
        self._all_labels = class_indices(data, study)
        self.sample, further = self._draw(rng)
        sampled = data if len(self.sample) == len(data.labels) else replace(data, ids=None).take(self.sample)
        self.preparation, encoded = fit_reduced(sampled)
        self.projected = self.preparation.project(encoded)
        self.rows = self.preparation.normalise(self.projected)
        self.labels = self._all_labels[self.sample]
        # The networks never see these, so that they can stand in for new rows.
        self.spare = np.flatnonzero(self.labels < 0)[SPARE_EVERY - 1 :: SPARE_EVERY]
        with_further = np.concatenate([self.sample, further])
        self.teacher = Teacher(
            self.rows,
            self.preparation.encode(data.values[with_further]) if len(further) else encoded,
            self._all_labels[with_further],
            len(study.classes),
            is_table=self.preparation.kind == "table",
        )
        shared = SharedRows(sampled, study) if study.shared_columns else None
        self.shared = shared if shared is not None and len(shared.measures) else None

    def _draw(self, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """The sample, and further labelled rows for the experts."""
        labels, most = self._all_labels, DEFAULTS.target_rows
        if len(labels) <= most:
            return np.arange(len(labels)), np.arange(0)
        known, unknown = (rng.permutation(np.flatnonzero(rows)) for rows in (labels >= 0, labels < 0))
        # However rare a class is, some of its labels are in.
        of_each = known[sample_by_class(labels[known], 5, rng)]
        chosen = np.union1d(of_each, known[: max(most // 2, most - len(unknown))])
        sample = np.union1d(chosen, unknown[: max(most - len(chosen), 0)])
        return sample, np.setdiff1d(known[: DEFAULTS.expert_rows], chosen)

    def label_all(self, sampled: Floats, model: Model) -> Floats:
        """Every row's probabilities. A row that has a label keeps it."""
        is_whole = len(self.sample) == len(self._all_labels)
        probabilities = np.empty_like(sampled) if is_whole else model.predict_proba(self.data.values)
        probabilities[self.sample] = sampled
        known = np.flatnonzero(self._all_labels >= 0)
        probabilities[known] = 0
        probabilities[known, self._all_labels[known]] = 1
        return probabilities
