"""The bridges that a study has sent. A private site can afford only its first, so every run sends those."""

from dataclasses import dataclass
from pathlib import Path

from fedcwan.common.bridge import Bridge
from fedcwan.common.deployment.store import Store, from_blob, to_blob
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
        key = self.study.id, round_number
        with Store(self.folder / "bridges.sqlite", [_FORMAT_1]).transaction() as database:
            database.execute(
                "INSERT OR IGNORE INTO bridges VALUES (?, ?, ?, ?)", (*key, to_blob(*bridge), is_chosen)
            )
            stored, is_chosen = database.execute(
                "SELECT layer, chosen FROM bridges WHERE study = ? AND round = ?", key
            ).fetchone()
        return Bridge(*from_blob(stored)), bool(is_chosen)
