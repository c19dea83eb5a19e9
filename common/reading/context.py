"""Says where a fault was found."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedcwan.common.errors import InputError


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Puts the subject before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject} {error}") from None
