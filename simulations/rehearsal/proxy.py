"""A stand-in for a corporate proxy: CONNECT with a password, to one port on loopback and nowhere else."""

import select
import socket
import threading
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CREDENTIALS = "partner:s3cret"


class Proxy(ThreadingHTTPServer):
    def __init__(self, allowed_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.allowed_port = allowed_port
        self.bytes_carried = 0

    def url(self, credentials: str = CREDENTIALS) -> str:
        return f"http://{credentials}@127.0.0.1:{self.server_port}"


class _Tunnel(BaseHTTPRequestHandler):
    server: Proxy

    def do_CONNECT(self) -> None:
        if self.headers["proxy-authorization"] != f"Basic {b64encode(CREDENTIALS.encode()).decode()}":
            return self.send_error(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
        if self.path != f"127.0.0.1:{self.server.allowed_port}":
            return self.send_error(HTTPStatus.FORBIDDEN)
        try:
            upstream = socket.create_connection(("127.0.0.1", self.server.allowed_port))
        except OSError:
            return self.send_error(HTTPStatus.BAD_GATEWAY)
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        other_end = {self.connection: upstream, upstream: self.connection}
        with upstream, suppress(OSError):
            while chunk := (end := select.select(list(other_end), [], [])[0][0]).recv(2**16):
                other_end[end].sendall(chunk)
                self.server.bytes_carried += len(chunk)
        return None

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal clear."""


@contextmanager
def proxy_to(port: int) -> Iterator[Proxy]:
    with Proxy(port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
