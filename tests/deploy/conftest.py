import os
from contextlib import ExitStack

import pytest
from deploy.support import table

from fedcwan.simulations.rehearsal.study import Rehearsal


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """Every call stays on loopback, whatever proxy this machine has."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def make_study(tmp_path):
    """Studies with the same site names have the same tables."""
    with ExitStack() as stack:

        def make(*names, folder="study", **keywords):
            (place := tmp_path / folder).mkdir()
            table(0, labelled=9).to_csv(place / "target.csv", index=False)
            sources = {name: place / f"{name}.csv" for name in names or ["north"]}
            for seed, path in enumerate(sources.values(), start=1):
                table(seed).to_csv(path, index=False)
            return stack.enter_context(Rehearsal(place, place / "target.csv", sources, **keywords))

        yield make


@pytest.fixture
def study(make_study):
    return make_study("north")
