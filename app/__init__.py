"""Federated CWAN: learn from partners whose tables have other columns, while no row leaves its site."""

import os
from typing import TYPE_CHECKING

# Flower reads these when it is first imported, and calls out unless they are set.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

if TYPE_CHECKING:
    from fedcwan.estimator import CWANClassifier

__all__ = ["CWANClassifier"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that the command line starts without scikit-learn.
    if name == "CWANClassifier":
        from fedcwan.estimator import CWANClassifier

        return CWANClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
