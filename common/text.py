"""Keeps users' text from acting as commands in a terminal."""


def printable(text: str) -> str:
    """Spell out control characters other than the line break."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def one_line(text: str) -> str:
    """For names, which must not be able to forge a line either."""
    return printable(text).replace("\n", "\\n")
