"""The rounds: the shared networks, the bridge, divergences and conditional weights."""
