"""The target's rows, prepared for learning."""

from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, dense, sample_by_class
from fedcwan.common.data.codes import TableCoding
from fedcwan.common.data.rare_traits import without_rare_traits
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.matching import class_indices
from fedcwan.common.preparation import fit_reduced
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.learning.shares import are_picked_by_class
from fedcwan.server.learning.views import SharedCodes
from fedcwan.server.model import Layer, Model


class Target:
    """Past `DEFAULTS.target_rows`, learning sees a sample and the model labels the rest."""

    def __init__(self, data: SiteData, study: Study, rng: np.random.Generator) -> None:
        self.data = data = without_rare_traits(data)
        self.study = study
        self._all_labels = class_indices(data, study)
        self.sample, further = self._draw(rng)
        sampled = data if len(self.sample) == len(data.labels) else replace(data, ids=None).take(self.sample)
        self.sampled = sampled
        self.labels = self._all_labels[self.sample]
        self.label_counts = np.bincount(self.labels[self.labels >= 0], minlength=len(study.classes))
        self.by_class = are_picked_by_class(self.label_counts, len(self._all_labels))
        # For the networks and the graph.
        self.preparation, self.encoded = fit_reduced(sampled)
        self.is_table = self.preparation.kind == "table"
        self.projected = self.preparation.project(self.encoded)
        self.rows = self.preparation.normalise(self.projected)
        # For the experts, `encoded` goes on with labelled rows beyond the sample.
        self.further_labels = self._all_labels[further]
        if len(further):
            self.encoded = self.preparation.encode(data.values[np.concatenate([self.sample, further])])
        # For the posterior: a table's own codes, or else principal components.
        self.coding, codes = self._code(sampled)
        self._centre = codes.mean(axis=0)
        self._unit = float(np.linalg.norm(codes - self._centre) / np.sqrt(len(codes))) or 1.0
        self.codes: Floats = (codes - self._centre) / self._unit
        shared = SharedCodes(sampled, study, self.codes) if study.shared_columns else None
        self.shared = shared if shared is not None and len(shared.indices) else None
        # Rules on three columns can say little of features, or of a table too wide for its own codes.
        self.can_bridge = bool(self.shared and self.shared.is_table and self.coding)

    def _draw(self, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """The sample, and further labelled rows for the experts."""
        labels, most = self._all_labels, DEFAULTS.target_rows
        if len(labels) <= most:
            return np.arange(len(labels)), np.arange(0)
        known, unknown = (rng.permutation(np.flatnonzero(rows)) for rows in (labels >= 0, labels < 0))
        # However rare a class is, some of its labels are in.
        of_each = known[sample_by_class(labels[known], DEFAULTS.min_rows, rng)]
        chosen = np.union1d(of_each, known[: max(most // 2, most - len(unknown))])
        sample = np.union1d(chosen, unknown[: max(most - len(chosen), 0)])
        return sample, np.setdiff1d(known[: DEFAULTS.expert_rows], chosen)

    def _code(self, sampled: SiteData) -> tuple[TableCoding | None, Floats]:
        if self.is_table and self.encoded.shape[1] <= DEFAULTS.exact_codes:
            values = dense(sampled.values)
            coding = TableCoding.fit(values[sampled.distinct_rows], sampled.layout.category_counts)
            if (codes := coding(values)).shape[1] <= DEFAULTS.exact_codes:
                return coding, codes
        return None, self.projected.astype(np.float64)

    def codes_from(self, columns: Flags) -> Floats:
        """Returns the part of the principal components that comes from `columns`, with shape (width, 1)."""
        assert self.preparation.axes is not None
        part = self.encoded[: len(self.sample)] @ (self.preparation.axes * columns)
        return np.asarray((part - part.mean(axis=0)) / self._unit)

    def unscaled(self, layer: Layer) -> Layer:
        """Returns a layer on `codes` as one on what `coding` gives, or else on `projected`."""
        weight = layer.weight / self._unit
        return Layer(weight, layer.bias - self._centre @ weight, "linear")

    def label_all(self, sampled: Floats, model: Model) -> Floats:
        """Returns every row's probabilities. A row that has a label keeps it.

        A table's are the model's. Features gain from each row's neighbours, which the model cannot know.
        """
        is_table, is_whole = self.is_table, len(self.sample) == len(self._all_labels)
        probabilities = model.predict_proba(self.data.values) if is_table or not is_whole else sampled.copy()
        if not is_table:
            probabilities[self.sample] = sampled
        known = np.flatnonzero(self._all_labels >= 0)
        probabilities[known] = 0
        probabilities[known, self._all_labels[known]] = 1
        return probabilities
