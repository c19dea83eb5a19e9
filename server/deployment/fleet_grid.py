"""The Grid of a real study: a mailbox for each site, which the listener opens to that site alone."""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable

from flwr.app import Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as WireMessage

from fedcwan.common.deployment.fleet import Refusal, RefusedError
from fedcwan.server.exchange import SERVER_NODE_ID
from fedcwan.server.grid import SingleRunGrid

# How often a wait looks whether a site was revoked.
_ROSTER_SECONDS = 0.25


class FleetGrid(SingleRunGrid):
    def __init__(self, roster: Callable[[], Collection[str]], say: Callable[[str], None]) -> None:
        """`roster` names the sites that hold a good key just now."""
        self.roster = roster
        self.node_ids = {name: node for node, name in enumerate(sorted(roster()), start=SERVER_NODE_ID + 1)}
        # Why a known site was last turned away.
        self.refusals: dict[str, Refusal] = {}
        self._names = {node: name for name, node in self.node_ids.items()}
        self._say = say
        self._changed = threading.Condition()
        # The clients that have called for each site. Only the last one is served.
        self._clients: dict[str, list[int]] = {}
        self._due: dict[str, WireMessage] = {}
        self._replies: dict[str, Message] = {}
        self._dismissed: set[str] = set()

    # The sites' side, called by the listener once it knows who calls.

    def request_for(self, name: str, client: int) -> WireMessage | None:
        """A request stays due until it is answered, so a client that died gets it again."""
        with self._changed:
            self._greet(name, client)
            return self._due.get(name)

    def accept(self, name: str, client: int, reply: WireMessage) -> None:
        with self._changed:
            self._greet(name, client)
            due, claimed = self._due.get(name), reply.metadata
            if due is None or (claimed.reply_to_message_id, claimed.src_node_id) != (
                due.metadata.message_id,
                self.node_ids[name],
            ):
                raise RefusedError(Refusal.NOT_DUE)
            try:
                self._replies[due.metadata.message_id] = message_from_proto(reply)
            except Exception:
                raise RefusedError(Refusal.MALFORMED) from None
            del self._due[name]
            self.refusals.pop(name, None)
            self._changed.notify_all()

    def _greet(self, name: str, client: int) -> None:
        if name in self._dismissed or name not in self.node_ids:
            raise RefusedError(Refusal.DISMISSED)
        clients = self._clients.setdefault(name, [])
        if client not in clients:
            count = f"{len(self._clients)} of {len(self.node_ids)}"
            self._say(f"{name} is back." if clients else f"{name} has joined ({count}).")
            clients.append(client)
            self.refusals.pop(name, None)
            self._changed.notify_all()
        if client != clients[-1]:
            raise RefusedError(Refusal.REPLACED)

    # The study's side.

    def wait_for_sites(self, names: Collection[str], timeout: float) -> set[str]:
        """Those of them that have joined when all have, or when the time is up."""
        with self._changed:
            self._wait(lambda: set(names) - self._clients.keys(), timeout)
            return set(names).intersection(self._clients, self.roster())

    def dismiss(self, name: str) -> None:
        with self._changed:
            self._dismissed.add(name)

    def get_node_ids(self) -> list[int]:
        return list(self._names)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        requests = {
            self._names[message.metadata.dst_node_id]: message_to_proto(message) for message in messages
        }
        for request in requests.values():
            request.metadata.message_id = secrets.token_hex(16)
        with self._changed:
            self._due |= requests
        return [request.metadata.message_id for request in requests.values()]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        with self._changed:
            return [self._replies.pop(ticket) for ticket in message_ids if ticket in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        tickets = self.push_messages(messages)
        with self._changed:
            self._wait(lambda: set(self._due), timeout)
            self._due.clear()
            return self.pull_messages(tickets)

    def _wait(self, awaited: Callable[[], set[str]], timeout: float | None) -> None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while awaited().intersection(self.roster()) and (left := deadline - time.monotonic()) > 0:
            self._changed.wait(min(left, _ROSTER_SECONDS))
