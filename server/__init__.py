"""The target site."""
