"""The saved model: all that prediction needs, in NumPy alone, with no rows and no pickle."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fedcwan.common.arrays import Floats, Matrix, dense, softmax, unit_rows
from fedcwan.common.bridge import Bridge
from fedcwan.common.data.codes import Coding, TableCoding
from fedcwan.common.data.ranks import Ranks
from fedcwan.common.defaults import LEAK
from fedcwan.common.errors import InputError
from fedcwan.common.preparation import Preparation
from fedcwan.common.site_data import Layout
from fedcwan.server.forest import Forest

FORMAT = 3
CHUNK_ROWS = 4096

Activation = Literal["linear", "leaky", "leaky_unit", "elu"]
_ACTIVATIONS: dict[Activation, Callable[[Floats], Floats]] = {
    "linear": lambda rows: rows,
    "leaky": lambda rows: np.maximum(rows, LEAK * rows),
    "leaky_unit": lambda rows: unit_rows(np.maximum(rows, LEAK * rows)),
    "elu": lambda rows: np.maximum(rows, np.expm1(np.minimum(rows, 0))),
}


class Layer(NamedTuple):
    # Inputs by outputs.
    weight: Floats
    bias: Floats
    activation: Activation

    def __call__(self, rows: Floats) -> Floats:
        return _ACTIVATIONS[self.activation](rows @ self.weight + self.bias)


class Linear(NamedTuple):
    """A logistic model on a table's codes."""

    coding: TableCoding
    layer: Layer

    def __call__(self, values: Matrix) -> Floats:
        return self.layer(self.coding(dense(values)))

    def arrays(self) -> dict[str, Any]:
        counts, gapped, coding = self.coding
        parts = {"counts": counts, "gapped": gapped, "weight": self.layer.weight, "bias": self.layer.bias}
        return {f"linear_{name}": array for name, array in (parts | coding._asdict()).items()}

    @classmethod
    def of(cls, arrays: dict[str, Any]) -> Self:
        coding = Coding(*(arrays[f"linear_{name}"] for name in Coding._fields))
        layer = Layer(arrays["linear_weight"], arrays["linear_bias"], "linear")
        return cls(TableCoding(arrays["linear_counts"], arrays["linear_gapped"], coding), layer)


class Bridged(NamedTuple):
    """A layer on the bridge's units, which are soft rules on the shared columns."""

    ranks: Ranks
    bridge: Bridge
    layer: Layer

    def __call__(self, values: Matrix) -> Floats:
        return self.layer(self.bridge(self.ranks(dense(values))))

    def arrays(self) -> dict[str, Any]:
        parts = self.ranks._asdict() | self.bridge._asdict()
        parts |= {"output_weight": self.layer.weight, "output_bias": self.layer.bias}
        return {f"bridge_{name}": array for name, array in parts.items()}

    @classmethod
    def of(cls, arrays: dict[str, Any]) -> Self:
        ranks, bridge = ([arrays[f"bridge_{name}"] for name in kind._fields] for kind in (Ranks, Bridge))
        layer = Layer(arrays["bridge_output_weight"], arrays["bridge_output_bias"], "linear")
        return cls(Ranks(*ranks), Bridge(*bridge), layer)


class _Version(BaseModel):
    format: int


class _Description(_Version):
    layout: Layout
    classes: tuple[str, ...]
    kind: Literal["table", "features", "raw"]
    power: float
    activations: tuple[Activation, ...]


_PREPARATION_ARRAYS = [field.name for field in fields(Preparation) if field.name not in ("kind", "power")]


@dataclass(frozen=True)
class Model:
    layout: Layout
    classes: tuple[str, ...]
    preparation: Preparation
    # The logits are the sum of the parts that are there. First a network, on the prepared rows.
    layers: tuple[Layer, ...]
    # These two take the encoded columns.
    shortcut: Layer | None = None
    forest: Forest | None = None
    # These two take the columns as they were read.
    linear: Linear | None = None
    bridged: Bridged | None = None

    def predict_proba(self, values: Matrix) -> Floats:
        starts = range(0, max(values.shape[0], 1), CHUNK_ROWS)
        return np.vstack([softmax(self._logits(values[start : start + CHUNK_ROWS])) for start in starts])

    def _logits(self, values: Matrix) -> Floats:
        logits = [part(values) for part in (self.linear, self.bridged) if part is not None]
        if self.layers or self.shortcut or self.forest:
            # In single precision, rounding would depend on how many rows come together.
            encoded = self.preparation.encode(values, np.float64)
            logits += [part(encoded) for part in (self.shortcut, self.forest) if part is not None]
        if self.layers:
            rows = self.preparation.normalise(self.preparation.project(encoded))
            logits.append(reduce(lambda inputs, layer: layer(inputs), self.layers, rows))
        return np.asarray(np.sum(logits, axis=0))

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self.preparation, name) for name in _PREPARATION_ARRAYS}
        for index, layer in enumerate(self.layers):
            arrays |= {f"weight_{index}": layer.weight, f"bias_{index}": layer.bias}
        if self.shortcut is not None:
            arrays |= {"shortcut_weight": self.shortcut.weight, "shortcut_bias": self.shortcut.bias}
        if self.forest is not None:
            arrays |= {f"forest_{name}": array for name, array in self.forest._asdict().items()}
        for part in (self.linear, self.bridged):
            arrays |= part.arrays() if part else {}
        description = _Description(
            format=FORMAT,
            layout=self.layout,
            classes=self.classes,
            kind=self.preparation.kind,
            power=self.preparation.power,
            activations=tuple(layer.activation for layer in self.layers),
        )
        present = {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None}
        return save(present, {"fedcwan": description.model_dump_json()})

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"There is no model at {path}. Name a folder that `fedcwan simulate` wrote.")
        try:
            with safe_open(path, "numpy") as file:
                text = file.metadata()["fedcwan"]
                arrays = file.get_tensors()
            if (found := _Version.model_validate_json(text).format) > FORMAT:
                raise InputError(f"{path} has format {found}, from a newer fedcwan. Upgrade fedcwan.")
            description = _Description.model_validate_json(text)
            layers = tuple(
                Layer(arrays[f"weight_{index}"], arrays[f"bias_{index}"], activation)
                for index, activation in enumerate(description.activations)
            )
            shortcut = forest = None
            if "shortcut_weight" in arrays:
                shortcut = Layer(arrays["shortcut_weight"], arrays["shortcut_bias"], "linear")
            if "forest_roots" in arrays:
                forest = Forest(*(arrays[f"forest_{name}"] for name in Forest._fields))
            linear = Linear.of(arrays) if "linear_weight" in arrays else None
            bridged = Bridged.of(arrays) if "bridge_inputs" in arrays else None
        except InputError:
            raise
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise InputError(f"{path} is damaged or is no fedcwan model. Copy it again, or rerun.") from None
        preparation = Preparation(
            description.kind, description.power, *(arrays.get(name) for name in _PREPARATION_ARRAYS)
        )
        parts = layers, shortcut, forest, linear, bridged
        return cls(description.layout, description.classes, preparation, *parts)
