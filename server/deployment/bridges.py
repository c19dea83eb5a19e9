"""The bridges that a study has sent. A private site can afford only its first, so every run sends those."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedcwan.common.bridge import Bridge
from fedcwan.common.deployment.store import Store
from fedcwan.common.study import Study

_FORMAT_1 = (
    "CREATE TABLE bridges (study TEXT, round INT, layer BLOB, chosen INT, PRIMARY KEY (study, round))",
)


@dataclass(frozen=True)
class SentBridges:
    folder: Path
    study: Study

    def __call__(self, round_number: int, bridge: Bridge, is_chosen: bool) -> tuple[Bridge, bool]:
        """Returns the first bridge that was ever given for this round, and whether rows chose it."""
        np.savez(arrays := io.BytesIO(), *bridge)
        key = self.study.id, round_number
        with Store(self.folder / "bridges.sqlite", [_FORMAT_1]).transaction() as database:
            database.execute(
                "INSERT OR IGNORE INTO bridges VALUES (?, ?, ?, ?)", (*key, arrays.getvalue(), is_chosen)
            )
            stored, is_chosen = database.execute(
                "SELECT layer, chosen FROM bridges WHERE study = ? AND round = ?", key
            ).fetchone()
        return Bridge(*np.load(io.BytesIO(stored), allow_pickle=False).values()), bool(is_chosen)
