"""A site's memory across runs: its secret, what it approved, and every statistic that it has released."""

import io
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedcwan.common.arrays import Floats
from fedcwan.common.deployment.store import Store

FORMAT = 1
LEDGER_FILE = "ledger.sqlite"
_TABLES = (
    # `basis` is a digest of all that replies depend on. `verdict` is one whose receipt was not yet shown.
    "CREATE TABLE site (secret TEXT, basis TEXT, verdict BLOB)",
    "INSERT INTO site VALUES (NULL, NULL, NULL)",
    # `turn` rises each time that a reply is given, for the first time or again.
    "CREATE TABLE replies (basis TEXT, round INT, request TEXT, reply BLOB, layer BLOB, turn INT,"
    " PRIMARY KEY (basis, round, request))",
)


@dataclass(frozen=True)
class Totals:
    """Distinct replies: a repeat tells the server nothing new."""

    summaries: int = 0
    rounds: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class Ledger:
    """Good for one transaction."""

    _database: sqlite3.Connection

    def _value(self, query: str, *parameters: object) -> Any:
        row = self._database.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    @property
    def secret(self) -> int:
        return int(self._value("SELECT secret FROM site"), 16)

    @property
    def totals(self) -> Totals:
        query = "SELECT TOTAL(round = 0), TOTAL(round > 0), TOTAL(LENGTH(reply)) FROM replies"
        return Totals(*map(int, self._database.execute(query).fetchone()))

    @property
    def basis(self) -> str | None:
        basis: str | None = self._value("SELECT basis FROM site")
        return basis

    def needs_approval(self, basis: str) -> bool:
        return self.basis != basis and self.totals != Totals()

    def adopt(self, basis: str, secret: int | None = None) -> None:
        """Other data get another secret, so that their embeddings cannot be set against the earlier ones."""
        if self.basis != basis:
            secret = secrets.randbits(128) if secret is None else secret
            self._database.execute(
                "UPDATE site SET secret = ?, basis = ?, verdict = NULL", (hex(secret), basis)
            )

    def repeat(self, round_number: int, request: str) -> bytes | None:
        """The reply that this request got before."""
        key, match = (self.basis, round_number, request), "WHERE basis = ? AND round = ? AND request = ?"
        self._database.execute(f"UPDATE replies SET turn = ? {match}", (self._next_turn, *key))
        reply: bytes | None = self._value(f"SELECT reply FROM replies {match}", *key)
        return reply

    def add(self, round_number: int, request: str, reply: bytes, layer: tuple[Floats, ...] | None) -> None:
        arrays = io.BytesIO()
        np.savez(arrays, *layer or ())
        row = self.basis, round_number, request, reply, arrays.getvalue(), self._next_turn
        self._database.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)", row)

    def layer_after(self, round_number: int) -> tuple[Floats, ...] | None:
        """The first layer behind the reply that was last given in that round."""
        query = "SELECT layer FROM replies WHERE basis = ? AND round = ? ORDER BY turn DESC"
        stored = self._value(query, self.basis, round_number)
        return stored and (tuple(np.load(io.BytesIO(stored), allow_pickle=False).values()) or None)

    @property
    def verdict(self) -> bytes | None:
        verdict: bytes | None = self._value("SELECT verdict FROM site")
        return verdict

    def set_verdict(self, verdict: bytes | None) -> None:
        self._database.execute("UPDATE site SET verdict = ?", (verdict,))

    @property
    def _next_turn(self) -> int:
        return int(self._value("SELECT MAX(turn) FROM replies") or 0) + 1


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    with Store(folder / LEDGER_FILE, FORMAT, _TABLES).transaction() as database:
        yield Ledger(database)
