"""What the target and the sources agree on: data, networks, losses, messages and the study."""
