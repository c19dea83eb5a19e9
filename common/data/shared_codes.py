"""A site's codes on the columns that a study shares, numbered as the study numbers them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, Matrix, dense, is_sparse
from fedcwan.common.data.codes import Coding
from fedcwan.common.kinds import MIN_FEATURE_WIDTH
from fedcwan.common.matching import shared_measures
from fedcwan.common.preparation import signed_power, unit_matrix
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


def are_wide(study: Study, measures: Ints) -> bool:
    """Returns whether these are so many counts or deep features that a row's length measures its size."""
    return study.shared_as_features and len(measures) >= MIN_FEATURE_WIDTH


def unit_features(variables: Matrix) -> Matrix:
    """Returns a private site's codes of wide features: each row by itself, with a mean square of 1."""
    roots = signed_power(variables.astype(np.float64), 0.5)
    if not is_sparse(roots):
        # What all rows have in common would take up most of their length, and so of the budget.
        roots -= roots.mean(axis=1, keepdims=True)
    return unit_matrix(roots) * np.sqrt(variables.shape[1])


@dataclass(frozen=True)
class SharedVariables:
    """The study's measures that a site has and, in a table, an indicator for each column with gaps."""

    study: Study
    measures: Ints
    # Rows by measures.
    values: Matrix
    # The place in `measures` of each column with gaps.
    gapped: Ints

    @classmethod
    def of(cls, site: SiteData, study: Study) -> Self:
        measures, values = shared_measures(site, study)
        if study.shared_as_features:
            return cls(study, measures, values, np.arange(0))
        values = dense(values)
        firsts = np.unique(study.code_columns[measures], return_index=True)[1]
        # A minimum is NaN if any value is.
        return cls(study, measures, values, firsts[np.isnan(values.min(axis=0))[firsts]])

    @property
    def indices(self) -> Ints:
        """Each variable's value code, as an index into the study's codes."""
        gaps = len(self.study.measure_columns) + self.study.code_columns[self.measures[self.gapped]]
        return np.concatenate([self.measures, gaps])

    @cached_property
    def is_number(self) -> Flags:
        """Of each variable: whether it stands by itself, and is not one of a column's categories."""
        return np.concatenate([self.study.are_numbers(self.measures), np.ones(len(self.gapped), dtype=bool)])

    @cached_property
    def category_blocks(self) -> list[slice]:
        """The variables of each column with categories."""
        _, starts, sizes = np.unique(self.study.code_columns[self.measures], True, return_counts=True)
        return [
            slice(at, at + size) for at, size in zip(starts, sizes, strict=True) if not self.is_number[at]
        ]

    def rows(self, rows: Ints | slice) -> Matrix:
        """Returns those rows' variables. Among counts and deep features, a gap is a 0."""
        values = self.values[rows]
        if self.study.shared_as_features:
            return values if is_sparse(values) else np.nan_to_num(values)
        return np.hstack([values, np.isnan(values[:, self.gapped])])

    def fit(self, variables: Matrix) -> "SharedCoding":
        """Returns the coding that these rows of the variables imply."""
        if self.study.shared_as_features:
            return SharedCoding(None, self.indices, np.arange(len(self.measures)))
        is_number = self.is_number & (np.arange(len(self.is_number)) < len(self.measures))
        coding = Coding.fit(variables, is_number, len(self.gapped))
        indices = np.concatenate([self.indices, self.study.first_bend + self.measures[coding.bent]])
        return SharedCoding(coding, indices, np.concatenate([np.arange(variables.shape[1]), coding.bent]))


@dataclass(frozen=True)
class SharedCoding:
    # None for counts and deep features, whose codes still have to be standardised.
    coding: Coding | None
    # Of each code: its index into the study's codes, and the variable that it comes from.
    indices: Ints
    variables: Ints

    def __call__(self, variables: Matrix) -> Floats | Matrix:
        if self.coding is not None:
            return self.coding(variables)
        roots = signed_power(variables, 0.5)
        # The length of a few columns is no measure of a row's size.
        return unit_matrix(roots) if variables.shape[1] >= MIN_FEATURE_WIDTH else roots
