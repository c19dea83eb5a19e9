"""The methods that a suite can name."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.simulations.pooled.domains import Method


class Listed(NamedTuple):
    # Within fedcwan.simulations.
    place: str
    settings: dict[str, Any] = {}  # noqa: RUF012
    # Its description leaves so much open that this may not be what its authors ran.
    reconstructed: bool = False


_CWAN = "pooled.cwan_training:Cwan"
METHODS = {
    "federated": Listed("bench.product:Federated"),
    "federated-private": Listed("bench.product:Federated", {"epsilon": DEFAULTS.privacy.epsilon}),
    "federated-alone": Listed("bench.product:Federated", {"sources": "none"}),
    "federated-made-up": Listed("bench.product:Federated", {"sources": "made-up"}),
    "cwan": Listed(_CWAN),
    "cwan-no-tie": Listed(_CWAN, {"tie": "none"}),
    "cwan-shared-layer": Listed(_CWAN, {"tie": "shared"}),
    "cwan-l2-tie": Listed(_CWAN, {"tie": "l2"}),
    "cwan-unweighted": Listed(_CWAN, {"weighted": False}),
    "cwan-no-tie-unweighted": Listed(_CWAN, {"tie": "none", "weighted": False}),
    "cwan-transcription": Listed("pooled.transcription:Transcription"),
    "wamda": Listed("pooled.wamda_training:Wamda", reconstructed=True),
    "wamda-domainnet": Listed("pooled.wamda_training:Wamda", {"variant": "domainnet"}, reconstructed=True),
    "source-average": Listed("baselines.source_only:SourceAverage"),
    "label-spreading": Listed("baselines.classic:Spreading"),
    "svmt": Listed("baselines.classic:SvmT"),
    "nnt": Listed("baselines.nnt:NnT"),
    "nnst": Listed(
        _CWAN, {"tie": "none", "weighted": False, "adversarial_strength": 0.0}, reconstructed=True
    ),
    "dama": Listed("baselines.dama:Dama", reconstructed=True),
    "cdls": Listed("baselines.cdls:Cdls", reconstructed=True),
    "tnt": Listed("baselines.tnt:Tnt"),
    "dda-l": Listed("baselines.dda:LinearDda"),
    "dda-n": Listed("baselines.dda:NeuralDda", reconstructed=True),
    "stn": Listed("baselines.stn:Stn"),
    "ssan": Listed("baselines.ssan:Ssan"),
}
_SINGLE_SOURCE = ("cdls", "tnt", "dda-l", "dda-n", "stn", "ssan")
_WITHOUT_LABELS = ("federated", "federated-private", "wamda", "wamda-domainnet", "source-average")
_COMBINING = ("dda-n", "stn", "ssan")
NAMES = (
    *(name for name in METHODS if name not in _SINGLE_SOURCE),
    *(f"sb-{name}" for name in _SINGLE_SOURCE),
    *(f"sc-{name}" for name in _COMBINING),
)


class Entry(NamedTuple):
    name: str
    method: Method
    # Run with each source alone, and report the source with the best mean test accuracy.
    single_best: bool = False
    reconstructed: bool = False
    needs_labels: bool = False


def find_method(name: str) -> Entry:
    """The prefix sb- also wraps any other method, a user's own too."""
    if name.startswith("sb-"):
        base = name.removeprefix("sb-")
        return (_listed(base) if base in METHODS else find_method(base))._replace(name=name, single_best=True)
    if ":" in name:
        return Entry(name, _own_method(name))
    if name not in NAMES:
        raise InputError(f"There is no method {name!r}. Give module:Class, or one of {', '.join(NAMES)}.")
    if name.startswith("sc-"):
        # Given several sources, these methods give each its own map and treat the embeddings as one source.
        return _listed(name.removeprefix("sc-"))._replace(name=name, reconstructed=True)
    return _listed(name)


def _listed(name: str) -> Entry:
    place, settings, reconstructed = METHODS[name]
    module, kind = place.split(":")
    method = getattr(import_module(f"fedcwan.simulations.{module}"), kind)(**settings)
    return Entry(name, method, reconstructed=reconstructed, needs_labels=name not in _WITHOUT_LABELS)


def _own_method(name: str) -> Method:
    module, _, kind = name.rpartition(":")
    folder, module = (Path(module).parent, Path(module).stem) if module.endswith(".py") else (Path(), module)
    # The workers inherit the path.
    sys.path.append(str(folder.resolve()))
    try:
        method: Method = getattr(import_module(module), kind)()
    except (ImportError, AttributeError, TypeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"The method {name} cannot be loaded: {error}. "
            "Give module:Class or file.py:Class, for a class that needs no arguments."
        ) from None
    if not hasattr(method, "fit_predict"):
        raise InputError(f"{name} has no fit_predict(data, *, seed, device). Add it.")
    return method
