"""How long-running work tells its caller where it stands."""

from collections.abc import Callable

# Called with the name of the stage, the units done and the units in all.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """Reports nothing."""
