"""Real processes, killed as by `kill -9` and started again with the same command."""

import os
import resource
import threading
from pathlib import Path

from deploy.support import intercept, join, serve

from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS
from fedcwan.simulations.rehearsal.proxy import proxy_to

# Prints every address that a process dials or looks up.
SPY = """
import sys
sys.addaudithook(
    lambda event, arguments: event in ("socket.connect", "socket.sendto", "socket.getaddrinfo")
    and print("dialled", arguments[0] if event == "socket.getaddrinfo" else arguments[1][0], flush=True)
)
"""


def unbroken_result(study):
    clients = [join(study.site(name)) for name in study.sources]
    serve(study)
    for client in clients:
        client.result(PATIENCE_SECONDS)
    return study.result


def listening_ports(process):
    own = {link.readlink().name for link in Path(f"/proc/{process.pid}/fd").iterdir() if link.exists()}
    rows = [
        row.split() for kind in ("tcp", "tcp6") for row in Path("/proc/net", kind).read_text().splitlines()
    ]
    return [int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def restart(*processes):
    for process in processes:
        assert process.kill() == -9
    for process in processes:
        process.start()


def test_a_study_survives_its_client_its_server_and_both_being_killed(make_study, tmp_path):
    study = make_study("north", "pacer")
    twin = study.twin(tmp_path / "unbroken")
    # The second site holds each round open until the test has done its damage.
    reached, released = ([threading.Event() for _ in range(4)] for _ in range(2))

    def pace(header, reply):
        reached[header.round].set()
        released[header.round].wait()
        return reply

    pacer = join(intercept(study.site("pacer"), pace))
    (tmp_path / "sitecustomize.py").write_text(SPY)
    spy = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}
    with proxy_to(study.port) as proxy:
        client = study.client("north", environment=spy | {"HTTPS_PROXY": proxy.url()})
        client.await_line("Trying again")
        server = study.server(environment=spy)

        client.await_line("Round 0: sending")
        assert listening_ports(client) == []
        assert listening_ports(server) == [study.port]
        restart(client)
        released[0].set()

        client.await_line("Round 1: sending")
        restart(server)
        released[1].set()

        client.await_line("Round 2: sending")
        restart(client, server)
        released[2].set()

        client.finish()
        assert reached[3].wait(PATIENCE_SECONDS)
        # The RUN is written, and the same command must still see the study through.
        restart(server)
        server.await_line("Wrote the RUN")
        join(study.site("north"))
        released[3].set()
        server.finish()
        pacer.result(PATIENCE_SECONDS)
        assert proxy.bytes_carried
    assert "Round 2 of 2: 2 of 2 sites answered, from the checkpoint" in server.output
    assert study.result == unbroken_result(twin)
    for process in (client, server):
        assert {line for _, line in process.lines if "dialled" in line} == {"dialled 127.0.0.1\n"}


def test_a_full_disk_loses_no_earlier_checkpoint(make_study, tmp_path, capsys):
    names = "east", "north", "south", "west"
    study = make_study(*names)
    twin = study.twin(tmp_path / "unbroken")
    full = threading.Event()
    clients = [
        join(intercept(study.site(name), lambda header, reply: (header.round < 1 or full.wait()) and reply))
        for name in names
    ]
    server = study.server()
    server.await_line("Round 0 of 2")
    size = (study.folder / "server.state" / "checkpoint.sqlite").stat().st_size
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (size, size))
    full.set()
    assert server.wait() == 1
    assert "What it held is safe" in server.output
    assert "Traceback" not in server.output

    serve(study)
    for client in clients:
        client.result(PATIENCE_SECONDS)
    assert "Round 0 of 2: 4 of 4 sites answered, from the checkpoint" in capsys.readouterr().out
    assert study.result == unbroken_result(twin)
