"""The bridge: a layer on the shared columns that the server sends, and so the same function at every site."""

import hashlib
from typing import NamedTuple

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints

FACTORS = 3
# Later rounds repeat the last bridge: a third gained nothing, and would cost private sites budget.
BRIDGES = 2
# The slope of the units that stand for the linear codes. They are known by it.
GENTLE = 4.0


class Bridge(NamedTuple):
    """A unit is a soft rule: the product of sigmoid(weight * input + bias) over its three inputs.

    All three arrays have shape (units, FACTORS). On the wire, `inputs` are indices into the study's measures.
    """

    inputs: Ints
    weight: Floats
    bias: Floats

    @classmethod
    def empty(cls) -> "Bridge":
        return cls(np.zeros((0, FACTORS), np.int32), *np.zeros((2, 0, FACTORS), np.float32))

    @property
    def width(self) -> int:
        return len(self.inputs)

    @property
    def is_linear(self) -> Flags:
        """Of each unit: whether it stands for what a summary already tells, a column's value or its bend."""
        return np.asarray(self.weight[:, 0] == GENTLE)

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(part.tobytes() for part in self)).hexdigest()[:32]

    def take(self, units: Ints) -> "Bridge":
        return Bridge(self.inputs[units], self.weight[units], self.bias[units])

    def units_within(self, measures: Ints) -> Ints:
        """Returns the units that need no other measures than these."""
        return np.flatnonzero(np.isin(self.inputs, measures).all(axis=1))

    def compact(self) -> tuple[Ints, "Bridge"]:
        """Returns the measures in use, and the same units on those alone."""
        measures = np.unique(self.inputs)
        return measures, self._replace(inputs=np.searchsorted(measures, self.inputs))

    def __call__(self, inputs: Floats) -> Floats:
        """Returns each row's units, with shape (rows, units)."""
        units = np.full((self.width, len(inputs)), 2.0**-FACTORS, np.float32)
        for places, weight, bias in zip(*(part.T for part in self), strict=True):
            units *= 1 + np.tanh(inputs.T[places] * (weight[:, None] / 2) + bias[:, None] / 2)
        return units.T
