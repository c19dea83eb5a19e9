"""Soft labels for the target's rows, from its labels, its own structure and what partners know."""
