"""Real server and client processes on the heart hospitals: speed, crashes, a crowd, a proxy, a partition."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedcwan.common.errors import InputError
from fedcwan.simulations.bench.runner import Bench
from fedcwan.simulations.bench.tables import Cell, Table
from fedcwan.simulations.rehearsal.processes import Process
from fedcwan.simulations.rehearsal.proxy import proxy_to
from fedcwan.simulations.rehearsal.slow_link import SlowLink
from fedcwan.simulations.rehearsal.study import Rehearsal

LABEL = "diagnosis"
TARGET, SOURCES = "cleveland", ("hungarian", "switzerland", "va")
WRITTEN = "Wrote the RUN"
# A kill comes up to 50 ms after the server prints one of these.
KILL_POINTS = "Listening", "joined (3 of 3)", "Round 0 of", "Round 1 of", "Round 2 of", WRITTEN

Row = tuple[str, Cell]


class Trials:
    def __init__(self, bench: Bench, scratch: Path, stack: ExitStack) -> None:
        self._bench, self._scratch, self._stack = bench, scratch, stack
        files = {name: (bench.data / "heart" / f"{name}.csv").resolve() for name in (TARGET, *SOURCES)}
        if not all(file.is_file() for file in files.values()):
            raise InputError(f"{bench.data} lacks the four tables of heart/. Give --data the benchmark data.")
        rows = pd.read_csv(files.pop(TARGET))
        rows[LABEL] = rows[LABEL].where(rows.groupby(LABEL).cumcount() < 3)
        self._target, self._sources = scratch / "target.csv", files
        rows.to_csv(self._target, index=False)

    @contextmanager
    def _study(self, sources: Mapping[str, Path] | None = None, **keywords: Any) -> Iterator[Rehearsal]:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        with Rehearsal(folder, self._target, sources or self._sources, LABEL, **keywords) as study:
            for name in study.sources:
                study.site(name)
            yield study

    @staticmethod
    def _start(study: Rehearsal, **keywords: Any) -> list[Process]:
        """The server comes first."""
        return [study.server(), *(study.client(name, **keywords) for name in study.sources)]

    @staticmethod
    def _finish(parties: list[Process]) -> float:
        for party in parties:
            party.finish()
        return parties[0].await_line(WRITTEN)

    def _unbroken(self, study: Rehearsal, start: Callable[[Rehearsal], list[Process]] = _start) -> object:
        """Returns the result that the study's stored noise gives when nothing goes wrong."""
        twin = study.twin(self._place())
        self._finish(start(twin))
        return twin.result

    def _place(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch)) / "twin"

    def speed(self) -> Iterator[Row]:
        seconds = []
        for _ in self._bench.seeds(3):
            with self._study() as study:
                seconds.append(self._finish(self._start(study)))
        yield "Four hospitals, from process start to predictions, median (s)", float(np.median(seconds))
        with self._study(rounds=20) as study:
            self._finish(parties := self._start(study))
            ends = [parties[0].await_line(f"Round {number} of") for number in range(1, 21)]
        yield "A whole round, training and checkpoint included, median (s)", float(np.median(np.diff(ends)))

    def crashes(self) -> Iterator[Row]:
        rng = np.random.default_rng(0)
        trials = list(product(KILL_POINTS, ([1], [0], [0, 1])))
        same, returns = 0, []
        original = self._stack.enter_context(self._study())
        unbroken = self._unbroken(original)
        for done, (point, victims) in enumerate(trials, start=1):
            with original.twin(self._place()) as study:
                server, client, *_ = parties = self._start(study)
                server.await_line(point)
                time.sleep(rng.uniform(0, 0.05))
                killed = [parties[victim] for victim in victims if parties[victim].kill()]
                for party in killed:
                    # After its receipt a client has done its part, and the same command waits for a new run.
                    if "Receipt" in party.output:
                        parties.remove(party)
                    else:
                        party.start()
                self._finish(parties)
                if victims == [1] and "is back" in server.output:
                    returns.append(client.await_line("Connected"))
                same += study.result == unbroken
            self._bench.progress("Crashes", done, len(trials))
        yield (
            "Kills of a client, the server or both that left the result unchanged",
            f"{same} of {len(trials)}",
        )
        yield "A restarted client is back, slowest (s)", max(returns)

    def crowd(self) -> Iterator[Row]:
        pooled = pd.concat(map(pd.read_csv, self._sources.values())).sample(frac=1, random_state=0)
        sources = {f"site{index}": self._scratch / f"site{index}.csv" for index in range(20)}
        for index, path in enumerate(sources.values()):
            pooled[index :: len(sources)].to_csv(path, index=False)
        with self._study(sources) as study:
            yield "20 client processes (s)", self._finish(self._start(study))
            yield "  sites that took part", sum(source.status != "absent" for source in study.audit.sources)

    def proxy(self) -> Iterator[Row]:
        with self._study() as study, proxy_to(study.port) as proxy:
            unbroken = self._unbroken(study)
            parties = self._start(study, environment={"HTTPS_PROXY": proxy.url()})
            yield "Through a CONNECT proxy with a password (s)", self._finish(parties)
            yield "  bytes through the proxy", proxy.bytes_carried
            yield _sameness(study, unbroken)

    def partition(self) -> Iterator[Row]:
        title = "Two namespaces, 100 ms delay each way, cut for 30 s after the summaries (s)"
        if not SlowLink.is_possible():
            yield title, "needs root on Linux, and ip"
            return
        with SlowLink(delay=0.1) as link, self._study(host=link.addresses[0]) as study:

            def start(own: Rehearsal) -> list[Process]:
                server = own.server(launcher=link.launcher(0))
                return [server, *(own.client(name, launcher=link.launcher(1)) for name in own.sources)]

            unbroken, parties = self._unbroken(study, start), start(study)
            parties[0].await_line("Round 0 of")
            link.cut = True
            time.sleep(30)
            link.cut = False
            yield title, self._finish(parties)
            yield "  packets lost", link.packets_lost
            yield _sameness(study, unbroken)


def _sameness(study: Rehearsal, unbroken: object) -> Row:
    return "  with the result of an unbroken run", "yes" if study.result == unbroken else "NO"


def run(bench: Bench) -> list[Table]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        trials = Trials(bench, Path(scratch), stack)
        parts: list[Callable[[], Iterator[Row]]] = [
            trials.speed,
            trials.crashes,
            trials.crowd,
            trials.proxy,
            trials.partition,
        ]
        rows = [row for part in parts if bench.wants(part.__name__) for row in part()]
    notes = [f"All parties share one machine: {bench.hardware()}."]
    return [Table("Deployment", ["Measure", "Result"], rows, notes, decimals=2)]
