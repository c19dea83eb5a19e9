"""Studies and benchmarks on one machine."""
