"""Runs the ServerApp for sites that dial in."""

import ipaddress
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fedcwan.common.deployment.fleet import size_limit
from fedcwan.common.deployment.kits import Address, ServerKit
from fedcwan.common.errors import InputError
from fedcwan.common.site_data import SiteData
from fedcwan.common.wire import context_of
from fedcwan.server.deployment.attendance import Attendance
from fedcwan.server.deployment.authority import expiry_of
from fedcwan.server.exchange import SERVER_NODE_ID


class LiveKit:
    """The server's kit as it stands on the disk, where `fedcwan site` changes it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._kit = ServerKit.load(path)
        self._stamp: object = None
        if (expiry := expiry_of(self._kit)) < datetime.now(UTC):
            raise InputError(
                f"The study's certificate expired on {expiry:%Y-%m-%d}. Make a new study with `fedcwan init`."
            )

    def __call__(self) -> ServerKit:
        # A kit that is being copied over cannot be read for a moment.
        with suppress(OSError, InputError):
            status = self._path.stat()
            if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._stamp:
                if (kit := ServerKit.load(self._path)).study.id == self._kit.study.id:
                    self._kit = kit
                self._stamp = stamp
        return self._kit


def describe_listener(kit: ServerKit, sockets: Sequence[socket.socket]) -> Iterator[str]:
    places = [Address(host=place[0], port=place[1]) for place in map(socket.socket.getsockname, sockets)]
    yield f"Listening on {', '.join(map(str, places))}, for messages up to {size_limit(kit.study):,} bytes."
    if all(ipaddress.ip_address(place.host).is_loopback for place in places):
        yield "Only this machine can reach that. For sites elsewhere, give --bind."


def host_study(target: SiteData, attendance: Attendance, **settings: Any) -> None:
    """`settings` are the further fields of `Hosting`."""
    # Imported here, so that sites can join while torch loads.
    from fedcwan.server.app import make_server_app
    from fedcwan.server.federation import Hosting

    hosting = Hosting(target, attendance.study, attendance, **settings)
    make_server_app(lambda grid, context: hosting)(attendance.grid, context_of(SERVER_NODE_ID))
