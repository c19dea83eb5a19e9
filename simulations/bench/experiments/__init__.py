"""Benchmarks written in Python. Each module here is one, named after its file, unless that starts with `_`.

The first line of its docstring describes it, and its `run(bench: Bench) -> list[Table]` runs it.
"""
