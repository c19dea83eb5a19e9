import sys
from itertools import count

import pytest

from fedcwan.cli import main


@pytest.fixture
def save(tmp_path):
    """Writes a DataFrame, text or bytes to a new file."""
    numbers = count()

    def write(content, suffix=".csv"):
        path = tmp_path / f"table{next(numbers)}{suffix}"
        content = content if isinstance(content, str | bytes) else content.to_csv(index=False)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def fedcwan(monkeypatch, capsys):
    """Runs the command line, and returns its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedcwan", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run
