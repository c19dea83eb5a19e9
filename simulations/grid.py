"""A Flower Grid whose nodes live in this process. Every message is still serialised."""

from collections.abc import Callable, Iterable
from itertools import count

from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as WireMessage

from fedcwan.common.wire import context_of
from fedcwan.server.grid import SingleRunGrid

# Shown the bytes of every message, in both directions.
Wiretap = Callable[[bytes], None]


class InProcessGrid(SingleRunGrid):
    def __init__(self, app: ClientApp, node_ids: Iterable[int], wiretap: Wiretap | None = None) -> None:
        self._app = app
        self._contexts = {node_id: context_of(node_id) for node_id in node_ids}
        self._wiretap = wiretap
        self._replies: dict[str, Message] = {}
        self._tickets = count()

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        replies = {str(next(self._tickets)): self._deliver(message) for message in messages}
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(ticket) for ticket in message_ids if ticket in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        return self.pull_messages(self.push_messages(messages))

    def _deliver(self, message: Message) -> Message:
        context = self._contexts[message.metadata.dst_node_id]
        return self._transmit(self._app(self._transmit(message), context))

    def _transmit(self, message: Message) -> Message:
        sent = message_to_proto(message).SerializeToString()
        if self._wiretap is not None:
            self._wiretap(sent)
        return message_from_proto(WireMessage.FromString(sent))
