"""The answers of an unfinished run. A study is deterministic, so replaying them resumes it."""

from collections.abc import Mapping
from pathlib import Path

from fedcwan.common.deployment.store import Store, data_digest, digest_of
from fedcwan.common.errors import InputError
from fedcwan.common.messages import REPLIES, Request
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.common.wire import from_bytes, to_bytes
from fedcwan.server.partners import Absence, Answer

_FORMAT_1 = (
    # `written` is the RUN folder, from the moment that the run starts to write it.
    "CREATE TABLE run (inputs TEXT, written TEXT)",
    "INSERT INTO run VALUES (NULL, NULL)",
    "CREATE TABLE answers (round INT, requests TEXT, site TEXT, reply BLOB, size INT, absence TEXT)",
)


class Checkpoint:
    def __init__(self, folder: Path, target: SiteData, study: Study, seed: int) -> None:
        self._store = Store(folder / "checkpoint.sqlite", [_FORMAT_1])
        self._study = study
        self._inputs = digest_of(data_digest(target), study.id, seed)

    def begin(self, start_over: bool) -> None:
        with self._store.transaction() as database:
            [stored] = database.execute("SELECT inputs FROM run").fetchone()
            [answered] = database.execute("SELECT COUNT(*) FROM answers").fetchone()
            if answered and stored != self._inputs and not start_over:
                raise InputError(
                    "The data, the study or the seed have changed since a run that did not finish. Repeat "
                    "that run's command to resume it, or approve the change with --start-over."
                )
            if start_over or stored != self._inputs:
                database.execute("DELETE FROM answers")
                database.execute("UPDATE run SET inputs = ?, written = NULL", (self._inputs,))

    def recall(self, round_number: int, requests: Mapping[str, Request]) -> dict[str, Answer | Absence]:
        """Empty unless these very requests were answered: an answer is worth nothing for another."""
        with self._store.transaction() as database:
            rows = database.execute(
                "SELECT site, reply, size, absence FROM answers WHERE round = ? AND requests = ?",
                (round_number, self._digest(requests)),
            ).fetchall()
        return {
            site: Absence(absence) if absence else Answer(from_bytes(reply, self._study, REPLIES), size)
            for site, reply, size, absence in rows
        }

    def keep(
        self, round_number: int, requests: Mapping[str, Request], answers: Mapping[str, Answer | Absence]
    ) -> None:
        asked = round_number, self._digest(requests)
        rows = [
            (*asked, site, None, None, answer.reason)
            if isinstance(answer, Absence)
            else (*asked, site, to_bytes(answer.reply, self._study), answer.size, None)
            for site, answer in answers.items()
        ]
        with self._store.transaction() as database:
            database.execute("DELETE FROM answers WHERE round >= ?", (round_number,))
            database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", rows)

    def note_writing(self, out: Path) -> None:
        with self._store.transaction() as database:
            database.execute("UPDATE run SET written = ?", (str(out.resolve()),))

    def has_written(self, out: Path) -> bool:
        """Whether a RUN found there is this run's own, from before a crash."""
        with self._store.transaction() as database:
            return bool(database.execute("SELECT written = ? FROM run", (str(out.resolve()),)).fetchone()[0])

    def finish(self) -> None:
        """Removing the file needs no room on the disk, as emptying it would."""
        self._store.path.unlink()

    def _digest(self, requests: Mapping[str, Request]) -> str:
        names = sorted(requests)
        return digest_of(names, *(to_bytes(requests[name], self._study) for name in names))
