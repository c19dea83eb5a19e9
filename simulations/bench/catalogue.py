"""Finds a benchmark by its name, runs it and writes its tables."""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fedcwan.simulations.bench.suite import DATA_SUITE, built_in_suites, find_suite

if TYPE_CHECKING:
    from fedcwan.simulations.bench.runner import Bench
    from fedcwan.simulations.bench.tables import Table


def _experiments() -> dict[str, Path]:
    files = sorted(Path(__file__).with_name("experiments").glob("[!_]*.py"))
    return {path.stem.replace("_", "-"): path for path in files}


def describe_all() -> dict[str, str]:
    titles = {DATA_SUITE: "The tasks and fixed splits of tasks.json in the data folder"}
    titles |= {name: find_suite(name, Path()).title for name in built_in_suites()}
    for name, path in _experiments().items():
        titles[name] = (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0].rstrip(".")
    return titles


def run_benchmark(name: str, bench: "Bench") -> list["Table"]:
    from fedcwan.simulations.bench.comparison import run_suite
    from fedcwan.simulations.bench.tables import write_tables

    tables: list[Table]
    if path := _experiments().get(name):
        bench.out.mkdir(parents=True, exist_ok=True)
        tables = import_module(f"fedcwan.simulations.bench.experiments.{path.stem}").run(bench)
    else:
        tables = run_suite(bench, find_suite(name, bench.data), Path(name).stem)
    write_tables(tables, bench.out, Path(name).stem)
    return tables
