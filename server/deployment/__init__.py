"""The target site as a real server: kits, listener, attendance and checkpoints."""
