"""What the server can tell about each source before any training."""
