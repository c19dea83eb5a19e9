"""Names a trial by all that its result depends on: its arguments and the code that it can reach."""

import ast
import hashlib
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from inspect import isclass, isfunction
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "torch")
_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


class Fingerprints:
    """Remembers each array and module that it has read, so they must not change while it is in use."""

    def __init__(self) -> None:
        self._arrays: dict[int, tuple[object, str]] = {}
        self._modules: dict[str, str] = {}
        self._versions = [version(name) for name in _LIBRARIES]

    def key(self, *values: object) -> str:
        return _digest(repr([self._versions, self._describe(values)]).encode())

    def _describe(self, value: Any) -> object:
        if value is None or isinstance(value, str | bytes | int | float | np.generic | range):
            return repr(value)
        if isinstance(value, np.ndarray):
            if id(value) not in self._arrays:
                # Holding the array keeps its id from being reused.
                self._arrays[id(value)] = value, _digest(value.tobytes())
            return value.shape, value.dtype.str, self._arrays[id(value)][1]
        if issparse(value):
            return self._describe((value.shape, value.data, value.indices, value.indptr))
        if isinstance(value, Path):
            return _digest(value.read_bytes()) if value.is_file() else str(value)
        if isinstance(value, Mapping):
            return self._describe(list(value.items()))
        if isinstance(value, list | tuple):
            return [self._describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item)) for item in value)
        if isfunction(value) or isclass(value):
            return value.__module__, value.__qualname__, self._code(value.__module__)
        if hasattr(value, "model_dump_json"):
            return value.model_dump_json()
        if isinstance(value, partial):
            return self._describe((value.func, value.args, value.keywords))
        # A method's code counts, but of a plain record only its contents do.
        kind = type(value) if hasattr(value, "fit_predict") else type(value).__qualname__
        return self._describe((kind, vars(value) if hasattr(value, "__dict__") else pickle.dumps(value)))

    def _code(self, module: str) -> str:
        if module not in self._modules:
            sources: dict[str, str] = {}
            _gather(module, {"fedcwan", module.partition(".")[0]}, sources)
            self._modules[module] = _digest(repr(sorted(sources.items())).encode())
        return self._modules[module]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _gather(module: str, own_packages: set[str], sources: dict[str, str]) -> None:
    """Collect the module and all that it imports, but for installed libraries. Comments do not count."""
    if module in sources or (path := _source_file(module, own_packages)) is None:
        return
    tree = ast.parse(path.read_bytes())
    sources[module] = ast.unparse(tree)
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for name in _imports(tree, package):
        _gather(name, own_packages, sources)


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), package)
        yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, package)


def _source_file(module: str, own_packages: set[str]) -> Path | None:
    parent = module.rpartition(".")[0]
    # Asking for a name inside a plain module would import that module.
    if parent and (above := _source_file(parent, own_packages)) and above.name != "__init__.py":
        return None
    top = module.partition(".")[0]
    if top not in own_packages and (top in sys.stdlib_module_names or _is_installed(top)):
        return None
    try:
        file = getattr(sys.modules.get(module), "__file__", None) or getattr(
            find_spec(module), "origin", None
        )
    except (ImportError, ValueError):
        return None
    return Path(file) if file and file.endswith(".py") else None


def _is_installed(package: str) -> bool:
    spec = find_spec(package)
    places = [spec.origin] if spec and spec.origin else spec and spec.submodule_search_locations
    return not places or any(Path(place).is_relative_to(root) for place in places for root in _INSTALLED)
