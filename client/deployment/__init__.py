"""A source site on its own machine: its policy, ledger, log and connection."""
