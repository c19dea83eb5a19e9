"""Runs `fedcwan` commands as a user would, and watches what they print."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from fedcwan.common.errors import StudyError

# Only a fault ever meets this.
PATIENCE_SECONDS = 300


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def environment_without_proxy() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}


def wait_until(condition: Callable[[], object], what: Callable[[], str] = str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise StudyError(f"Waited in vain. {what()}")
        time.sleep(0.005)


class Process:
    """One command. Leaving its context kills it."""

    def __init__(
        self,
        *arguments: object,
        folder: Path,
        environment: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        self._command = [*launcher, sys.executable, "-m", "fedcwan", *map(str, arguments)]
        self._folder = folder
        self._environment = environment_without_proxy() | dict(environment or {})
        self.start()

    def start(self) -> None:
        # What it has printed, and how many seconds after its start.
        self.lines: list[tuple[float, str]] = []
        self.started = time.monotonic()
        self._process = subprocess.Popen(
            self._command,
            cwd=self._folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with self._process.stdout as output:  # type: ignore[union-attr]
            for line in output:
                self.lines.append((time.monotonic() - self.started, line))

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines[:])

    def await_line(self, text: str) -> float:
        """Seconds from the start to the first line that holds the text."""
        wait_until(lambda: text in self.output or not self._reader.is_alive(), lambda: self.output)
        for seconds, line in self.lines[:]:
            if text in line:
                return seconds
        raise StudyError(f"The process ended without printing {text!r}:\n{self.output}")

    def wait(self) -> int:
        wait_until(lambda: not self._reader.is_alive(), lambda: self.output)
        return self._process.wait()

    def finish(self) -> None:
        if self.wait():
            raise StudyError(f"The process failed:\n{self.output}")

    def kill(self) -> int:
        """As `kill -9` does. Returns the exit status, which is 0 if it had finished."""
        self._process.kill()
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
