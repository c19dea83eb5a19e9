"""Failures that are told to the user in one message, without a traceback."""


class InputError(ValueError):
    """A wrong call or bad input. The message names the cause and the remedy."""


class StudyError(RuntimeError):
    """The input was sound, but the work could not be done: a lost server, say."""
