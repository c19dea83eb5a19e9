"""Dials out to the server's Fleet API, and says in plain words why it could not.

Flower's private modules that a client needs are imported here, and nowhere else.
"""

import secrets
import ssl
import urllib.request
from collections.abc import Callable
from typing import Self, TypeVar

import httpx
from flwr.app import Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import PullMessagesRequest, PushMessagesRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedcwan.common.deployment.fleet import (
    HOLD_SECONDS,
    REFUSAL_HEADER,
    VERSION_HEADER,
    Refusal,
    RefusedError,
    size_limit,
)
from fedcwan.common.deployment.kits import Address, SiteKit, private_key_from
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.messages import PROTOCOL_VERSION

Result = TypeVar("Result")

_TIMEOUT = httpx.Timeout(HOLD_SECONDS + 10, connect=10)
_EXPIRED = (
    "Expired certificate: the certificate of {} has run out. If this machine's date is right, "
    "ask the study's owner for a new study."
)
_WRONG_NAME = "Wrong name: the server's certificate is not for {}. Ask the study's owner for a fresh kit."
_WRONG_CERTIFICATE = (
    "Wrong certificate: {} is not this study's server. Either the kit is for another study, or the network "
    "does TLS inspection, from which the IT department must exempt this address."
)
# By OpenSSL's verification code.
_CERTIFICATE_FAULTS = {
    9: "Clock skew: by this machine's date, the certificate of {} is not valid yet. Set the date and time.",
    10: _EXPIRED,
    62: _WRONG_NAME,
    64: _WRONG_NAME,
}


class UnreachableError(StudyError):
    """A fault that waiting may mend."""


class _Line(FleetHttpClient):
    """Flower's client for one address, but it follows no redirect and reads no body over the limit."""

    def __init__(self, kit: SiteKit, address: Address) -> None:
        self.address = address
        self._size_limit = size_limit(kit.study)
        self._proxy = _proxy_for(address)
        key = private_key_from(kit.private_key)
        context = ssl.create_default_context(cadata=kit.authority)
        # The parent's constructor would build a client that takes its settings from the environment.
        self._base_url = f"https://{address}"
        self._interceptors = (NodeAuthHttpInterceptor(key, key.public_key()),)
        self._retry_invoker = None
        try:
            self._client = httpx.Client(
                verify=context,
                proxy=self._proxy,
                trust_env=False,
                timeout=_TIMEOUT,
                headers={VERSION_HEADER: str(PROTOCOL_VERSION), "accept-encoding": "identity"},
                event_hooks={"response": [self._screen]},
            )
        except (ValueError, ImportError, httpx.InvalidURL):
            # The error's own text could show the password.
            raise InputError(
                "HTTPS_PROXY names no HTTP proxy. Write http://USER:PASSWORD@HOST:PORT, with any of "
                "@ : / # in the password percent-encoded."
            ) from None

    def _screen(self, response: httpx.Response) -> None:
        headers = response.headers
        if refusal := Refusal.__members__.get(headers.get(REFUSAL_HEADER, "")):
            raise RefusedError(refusal)
        if response.status_code != httpx.codes.OK:
            raise UnreachableError(f"The server at {self.address} gave HTTP status {response.status_code}.")
        is_plain = "transfer-encoding" not in headers and "content-encoding" not in headers
        if not is_plain or int(headers.get("content-length", self._size_limit + 1)) > self._size_limit:
            raise StudyError("Refused the server's message: it is over the study's size limit.")

    def diagnose(self, error: httpx.TransportError) -> StudyError:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if cause is not None:
            fault = _CERTIFICATE_FAULTS.get(cause.verify_code, _WRONG_CERTIFICATE)
            return StudyError(fault.format(self.address))
        route = ""
        if self._proxy:
            proxy = httpx.URL(self._proxy).netloc.decode()
            # A proxy answers with a status of 500 or more when it cannot reach the server itself.
            if isinstance(error, httpx.ProxyError) and not str(error).startswith("5"):
                return StudyError(
                    f"Proxy refusal: {proxy} answered {error}. Check the user and password in HTTPS_PROXY, "
                    f"and ask the IT department to allow {self.address}."
                )
            route = f" through the proxy {proxy}"
        return UnreachableError(
            f"Server not reachable at {self.address}{route} ({str(error) or 'timed out'})."
        )


def _proxy_for(address: Address) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get("https") or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(address.host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class Connection:
    """Tries each of the kit's addresses, starting with the one that last worked."""

    def __init__(self, kit: SiteKit) -> None:
        self._lines = [_Line(kit, address) for address in kit.addresses]
        # Tells this process from an earlier one with the same key.
        self._node = Node(node_id=secrets.randbits(63))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for line in self._lines:
            line.close()

    @property
    def address(self) -> Address:
        return self._lines[0].address

    def probe(self) -> None:
        """Shows the key to the server, without joining."""
        self._call(lambda line: line.SendNodeHeartbeat(SendNodeHeartbeatRequest(node=self._node)))

    def pull(self) -> Message | None:
        response = self._call(lambda line: line.PullMessages(PullMessagesRequest(node=self._node)))
        return message_from_proto(response.messages_list[0]) if response.messages_list else None

    def push(self, reply: Message) -> None:
        call = PushMessagesRequest(node=self._node, messages_list=[message_to_proto(reply)])
        self._call(lambda line: line.PushMessages(call))

    def _call(self, call: Callable[[_Line], Result]) -> Result:
        faults = []
        for index, line in enumerate(self._lines):
            try:
                result = call(line)
            except httpx.TransportError as error:
                faults.append(line.diagnose(error))
            else:
                self._lines.insert(0, self._lines.pop(index))
                return result
        may_mend = any(isinstance(fault, UnreachableError) for fault in faults)
        raise (UnreachableError if may_mend else StudyError)(" ".join(map(str, faults)))
