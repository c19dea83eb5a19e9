"""A source site."""
