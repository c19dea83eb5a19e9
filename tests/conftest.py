import sys

import pytest

from fedcwan.cli import main


@pytest.fixture
def fedcwan(monkeypatch, capsys):
    """Runs the command line, and returns its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedcwan", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run
