"""The papers' methods, trained on the rows of all sites in one place."""
