"""The `federated` method over TLS on loopback: this process is the server, and each source is a client."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from fedcwan.common.deployment.kits import Address
from fedcwan.common.errors import StudyError
from fedcwan.common.progress import Progress, silent
from fedcwan.server.deployment.attendance import Attendance, Patience
from fedcwan.server.deployment.authority import enrol, found_study
from fedcwan.server.deployment.fleet_grid import FleetGrid
from fedcwan.server.deployment.hosting import host_study
from fedcwan.server.deployment.listener import listening, open_sockets
from fedcwan.server.outcome import Outcome
from fedcwan.simulations import site_process
from fedcwan.simulations.federated import site_secret, target_summary
from fedcwan.simulations.problem import Problem

# A client that fails ends the wait at once, so only one that hangs meets this.
_PATIENCE = Patience(deadline=86_400, round_deadline=86_400, quorum=0)


def run_network(
    problem: Problem, *, seed: int = 0, progress: Progress = silent, device: str = "cpu"
) -> Outcome:
    clients: dict[str, subprocess.Popen[bytes]] = {}

    def roster() -> Collection[str]:
        for name, client in clients.items():
            if client.poll():
                raise StudyError(f"The client of {name} stopped. Try again without --network.")
        return clients

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sockets = list(map(stack.enter_context, open_sockets([Address(host="127.0.0.1", port=0)])))
        kit = found_study(problem.study, [_address_of(sockets[0])], days=7)
        for index, source in enumerate(problem.sources):
            kit, site_kit = enrol(kit, source.name)
            site_kit.save(path := folder / f"{index}.kit")
            clients[source.name] = _start_client(path, stack)
        grid = FleetGrid(roster, _unsaid)
        stack.enter_context(listening(sockets, lambda: kit, grid, _unsaid))
        for source in problem.sources:
            # A client that has died is found by the roster.
            with suppress(OSError), clients[source.name].stdin as pipe:  # type: ignore[union-attr]
                site_process.hand_over(pipe, source, problem.epsilon, site_secret(seed, source.name))
        outcomes: list[Outcome] = []
        attendance = Attendance(grid, problem.study, _PATIENCE, _unsaid)
        host_study(
            problem.target,
            attendance,
            seed=seed,
            deliver=outcomes.append,
            progress=progress,
            device=device,
            class_shares=problem.class_shares,
            contribution=partial(target_summary, problem, seed),
        )
        return outcomes[0]


def _start_client(kit: Path, stack: ExitStack) -> subprocess.Popen[bytes]:
    # -P keeps the user's own files in the working folder from being imported.
    command = [sys.executable, "-P", "-m", site_process.__name__, str(kit)]
    client = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"no_proxy": "*"})
    )
    stack.callback(client.kill)
    return client


def _address_of(listener: socket.socket) -> Address:
    host, port = listener.getsockname()
    return Address(host=host, port=port)


def _unsaid(line: str) -> None:
    """The progress bars tell enough."""
