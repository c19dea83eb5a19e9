"""A site's memory across runs: its secret, what it approved, and every statistic that it has released."""

import secrets
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedcwan.client.deployment.disclosure import LOG_FILE, logged_statistics
from fedcwan.common.arrays import Floats
from fedcwan.common.deployment.store import Store, from_blob, to_blob
from fedcwan.common.errors import InputError
from fedcwan.common.messages import ClassMeans, PrivateSummary

LEDGER_FILE = "ledger.sqlite"
_FORMAT_1 = (
    # `basis` is a digest of all that replies depend on. `verdict` is one whose receipt was not yet shown.
    "CREATE TABLE site (secret TEXT, basis TEXT, verdict BLOB)",
    "INSERT INTO site VALUES (NULL, NULL, NULL)",
    # `turn` rises each time that a reply is given, for the first time or again.
    "CREATE TABLE replies (basis TEXT, round INT, request TEXT, reply BLOB, layer BLOB, turn INT,"
    " PRIMARY KEY (basis, round, request))",
)
_FORMAT_2 = (
    # A private summary, with the noise that was drawn for it. Its ε is spent once a reply has that basis.
    "CREATE TABLE releases (basis TEXT PRIMARY KEY, epsilon REAL, summary BLOB)",
    # The policy of a check that no client has followed yet.
    "ALTER TABLE site ADD COLUMN checked TEXT",
)
_FORMAT_3 = (
    # What the release keeps for the rounds, and the digest of the bridge on which a reply spent some of it.
    "ALTER TABLE releases ADD COLUMN reserve BLOB",
    "ALTER TABLE replies ADD COLUMN bridge TEXT",
    # The last result that each study returned, or else its verdict.
    "CREATE TABLE results (study TEXT PRIMARY KEY, verdict BLOB)",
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

    def has_lost(self, logged: Counter[str]) -> bool:
        """Whether the log shows statistics that the ledger knows nothing of."""
        releases = sum(epsilon is not None for epsilon in self.spent.values())
        is_emptied = not self._value("SELECT COUNT(*) FROM site") or bool(logged and not self.spent)
        is_behind = (
            logged[PrivateSummary.__name__] > releases or logged[ClassMeans.__name__] > self.totals.rounds
        )
        return is_emptied or is_behind

    @property
    def basis(self) -> str | None:
        basis: str | None = self._value("SELECT basis FROM site")
        return basis

    def release(self, basis: str) -> tuple[bytes, bytes | None] | None:
        """Returns the summary and the reserve."""
        query = "SELECT summary, reserve FROM releases WHERE basis = ?"
        stored: tuple[bytes, bytes | None] | None = self._database.execute(query, (basis,)).fetchone()
        return stored

    def keep_release(self, basis: str, epsilon: float, summary: bytes, reserve: bytes | None) -> None:
        """If another process was quicker, its noise stands."""
        row = basis, epsilon, summary, reserve
        self._database.execute("INSERT OR IGNORE INTO releases VALUES (?, ?, ?, ?)", row)

    def last_release(self, prefix: str) -> bytes | None:
        """Returns the newest summary whose basis starts so."""
        query = "SELECT summary FROM releases WHERE basis LIKE ? ORDER BY rowid DESC"
        summary: bytes | None = self._value(query, f"{prefix}%")
        return summary

    @property
    def drawn(self) -> list[float]:
        """The ε of each release, whether it has left or not."""
        return [epsilon for (epsilon,) in self._database.execute("SELECT epsilon FROM releases")]

    @property
    def spent(self) -> dict[str, float | None]:
        """The ε of each basis on which anything has left; None for exact statistics."""
        query = "SELECT DISTINCT basis, epsilon FROM replies LEFT JOIN releases USING (basis)"
        return dict(self._database.execute(query).fetchall())

    @property
    def checked(self) -> str | None:
        policy: str | None = self._value("SELECT checked FROM site")
        return policy

    def set_checked(self, policy: str | None) -> None:
        self._database.execute("UPDATE site SET checked = ?", (policy,))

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

    def add(
        self,
        round_number: int,
        request: str,
        reply: bytes,
        layer: tuple[Floats, ...] | None,
        bridge: str | None,
    ) -> None:
        row = self.basis, round_number, request, reply, to_blob(*layer or ()), self._next_turn, bridge
        self._database.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    @property
    def bridged(self) -> dict[str, bytes]:
        """A reply for each bridge on which the present release has spent its reserve."""
        query = "SELECT bridge, reply FROM replies WHERE basis = ? AND bridge IS NOT NULL"
        return dict(self._database.execute(query, (self.basis,)).fetchall())

    def result(self, study: str) -> bytes | None:
        verdict: bytes | None = self._value("SELECT verdict FROM results WHERE study = ?", study)
        return verdict

    def keep_result(self, study: str, verdict: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", (study, verdict))

    def layer_after(self, round_number: int) -> tuple[Floats, ...] | None:
        """The first layer behind the reply that was last given in that round."""
        query = "SELECT layer FROM replies WHERE basis = ? AND round = ? ORDER BY turn DESC"
        stored = self._value(query, self.basis, round_number)
        return stored and (from_blob(stored) or None)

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
    """A site that has forgotten what it sent would draw new noise, and spend again without knowing."""
    path = folder / LEDGER_FILE
    lost = InputError(
        f"{path} is missing, emptied or out of date: {LOG_FILE} shows messages that it lacks. Nothing "
        "was sent. Restore the ledger from the last backup. Failing that, have the data officer record "
        "what the log shows as spent, and move the whole folder away."
    )
    if (folder / LOG_FILE).exists() and not (path.exists() and path.stat().st_size):
        raise lost
    with Store(path, [_FORMAT_1, _FORMAT_2, _FORMAT_3]).transaction() as database:
        ledger = Ledger(database)
        if ledger.has_lost(logged_statistics(folder)):
            raise lost
        yield ledger
