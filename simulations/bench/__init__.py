"""Benchmarks: declared suites, experiments written in Python, and the runner that both share."""
