import sys

import numpy as np
import pytest
from bench.clouds import cloud

from fedcwan.cli import main


@pytest.fixture
def data(tmp_path):
    """A data folder with a target and two sources."""
    folder = tmp_path / "data"
    folder.mkdir()
    for seed, name in enumerate(("target", "north", "south")):
        values, labels = cloud(10 + seed, seed)
        np.savez(folder / f"{name}.npz", X=values, y=labels)
    return folder


@pytest.fixture
def bench(monkeypatch, capsys, tmp_path, data):
    """Runs `fedcwan bench`, and returns its exit status and all that it printed."""

    def run(*arguments):
        common = ["--data", data, "--out", tmp_path / "out", "--jobs", 1, "--device", "cpu"]
        monkeypatch.setattr(sys, "argv", ["fedcwan", "bench", *map(str, [*common, *arguments])])
        monkeypatch.setattr(sys, "path", sys.path[:])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run
