"""Serves three routes of Flower's Fleet API, over TLS, to the holders of a site's key.

A SuperLink would also serve the Control API and app bundles, and it does not tie a reply to its sender.
Flower's private modules that the server needs are imported here and in the Grid, and nowhere else.
"""

import asyncio
import secrets
import socket
import ssl
import tempfile
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import uvicorn
from flwr.common.constant import TIMESTAMP_HEADER
from flwr.proto import fleet_pb2
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatResponse
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from google.protobuf.message import DecodeError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from fedcwan.common.deployment.fleet import (
    CLOCK_TOLERANCE_SECONDS,
    HOLD_SECONDS,
    REFUSAL_HEADER,
    VERSION_HEADER,
    Refusal,
    RefusedError,
    size_limit,
)
from fedcwan.common.deployment.kits import Address, ServerKit, private_key_from
from fedcwan.common.errors import StudyError
from fedcwan.common.messages import PROTOCOL_VERSION
from fedcwan.server.deployment.authority import private_pem
from fedcwan.server.deployment.fleet_grid import FleetGrid

_POLL_SECONDS = 0.02
# A restarted server, a lost answer and a second client cause these in the ordinary course of things.
_ROUTINE = (Refusal.NOT_DUE, Refusal.REPLACED, Refusal.DISMISSED)


class FleetApp:
    """It knows who calls, and how much they would send, before it reads a body."""

    def __init__(self, kit: Callable[[], ServerKit], grid: FleetGrid, say: Callable[[str], None]) -> None:
        self.closing = False
        self._kit = kit
        self._grid = grid
        self._say = say
        self._size_limit = size_limit(kit().study)
        self._told: set[tuple[str | None, Refusal]] = set()
        self._routes = {
            "/v1/fleet/send-node-heartbeat": self._heartbeat,
            "/v1/fleet/pull-messages": self._pull,
            "/v1/fleet/push-messages": self._push,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, name = Request(scope, receive), None
        headers = request.headers
        try:
            if not scope["path"].startswith("/v1/fleet/"):
                raise RefusedError(Refusal.NO_ROUTE)
            if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > self._size_limit:
                raise RefusedError(Refusal.TOO_LARGE)
            name, signed_at = self._caller(headers)
            if abs((datetime.now(UTC) - signed_at).total_seconds()) > CLOCK_TOLERANCE_SECONDS:
                raise RefusedError(Refusal.CLOCK_SKEW)
            if headers.get(VERSION_HEADER) != str(PROTOCOL_VERSION):
                raise RefusedError(Refusal.VERSION_MISMATCH)
            if request.method != "POST" or scope["path"] not in self._routes:
                raise RefusedError(Refusal.NO_ROUTE)
            body = await self._routes[scope["path"]](name, await request.body())
            response = Response(body, media_type=PROTOBUF_MEDIA_TYPE)
        except (DecodeError, ClientDisconnect):
            response = _turn_away(Refusal.MALFORMED)
        except RefusedError as error:
            self._note(name, error.refusal)
            response = _turn_away(error.refusal)
        await response(scope, receive, send)

    def _caller(self, headers: Headers) -> tuple[str, datetime]:
        """Flower's node authentication: a public key, and a time that it signed."""
        kit = self._kit()
        try:
            key, signed = b64decode(headers[FLEET_HTTP_PUBLIC_KEY_HEADER]).decode(), headers[TIMESTAMP_HEADER]
            names = {public: name for name, public in kit.sites.items()}
            if key not in names:
                raise RefusedError(Refusal.REVOKED_KEY if key in kit.revoked else Refusal.UNKNOWN_KEY)
            signature = b64decode(headers[FLEET_HTTP_SIGNATURE_HEADER])
            if verify_signature(bytes_to_public_key(key.encode()), signed.encode(), signature):
                return names[key], datetime.fromisoformat(signed).astimezone(UTC)
        except (KeyError, ValueError, OverflowError):
            pass
        raise RefusedError(Refusal.NO_KEY)

    def _note(self, name: str | None, refusal: Refusal) -> None:
        if refusal in _ROUTINE:
            return
        if name is not None:
            self._grid.refusals[name] = refusal
        # Once each, or a stranger could fill the screen.
        if (name, refusal) not in self._told:
            self._told.add((name, refusal))
            self._say(f"Refused a call{f' from {name}' if name else ''}: {refusal.summary}.")

    async def _heartbeat(self, name: str, body: bytes) -> bytes:
        """Lets `fedcwan check` try a key without joining."""
        return SendNodeHeartbeatResponse(success=True).SerializeToString()

    async def _pull(self, name: str, body: bytes) -> bytes:
        call = fleet_pb2.PullMessagesRequest.FromString(body)
        deadline = time.monotonic() + HOLD_SECONDS
        while (request := self._grid.request_for(name, call.node.node_id)) is None:
            if self.closing or time.monotonic() > deadline:
                return fleet_pb2.PullMessagesResponse().SerializeToString()
            await asyncio.sleep(_POLL_SECONDS)
        return fleet_pb2.PullMessagesResponse(messages_list=[request]).SerializeToString()

    async def _push(self, name: str, body: bytes) -> bytes:
        call = fleet_pb2.PushMessagesRequest.FromString(body)
        if len(call.messages_list) != 1:
            raise RefusedError(Refusal.MALFORMED)
        self._grid.accept(name, call.node.node_id, call.messages_list[0])
        return fleet_pb2.PushMessagesResponse().SerializeToString()


def _turn_away(refusal: Refusal) -> Response:
    headers = {REFUSAL_HEADER: refusal.name, "connection": "close"}
    return PlainTextResponse(refusal.sentence, refusal.status, headers)


def open_sockets(addresses: Sequence[Address]) -> list[socket.socket]:
    """One for each of these addresses that this machine has."""
    sockets: dict[object, socket.socket] = {}
    faults = []
    for address in addresses:
        try:
            places = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        except OSError as error:
            places = []
            faults.append(f"{address}: {error.strerror}")
        for family, *_, place in places:
            try:
                if place not in sockets:
                    sockets[place] = socket.create_server(place, family=family)
                    sockets[place].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            except OSError as error:
                faults.append(f"{address}: {str(error.strerror).partition(' (')[0]}")
    if not sockets:
        raise StudyError(
            f"Cannot listen on {'; '.join(faults)}. Stop whatever holds the port or, if the address is a "
            "router's or a firewall's, give this machine's own with --bind (0.0.0.0 for all of them)."
        )
    return list(sockets.values())


def _tls(kit: ServerKit) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # Python reads a key only from a file, so the key passes through one under a throwaway password.
    password = secrets.token_hex(32).encode()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "server.pem")
        path.write_bytes(kit.certificate.encode() + private_pem(private_key_from(kit.private_key), password))
        context.load_cert_chain(path, password=password)
    return context


@contextmanager
def listening(
    sockets: list[socket.socket], kit: Callable[[], ServerKit], grid: FleetGrid, say: Callable[[str], None]
) -> Iterator[None]:
    """`kit` is asked at every call, so that a revocation holds at once."""
    app, context = FleetApp(kit, grid, say), _tls(kit())
    config = uvicorn.Config(
        app,
        ssl_context_factory=lambda config, default: context,
        # Unlike the other parser, h11 limits the size of headers.
        http="h11",
        loop="asyncio",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level="critical",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=(sockets,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        app.closing = server.should_exit = True
        thread.join(timeout=5)
