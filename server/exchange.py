"""Carries requests to the sources over a Flower Grid, and accepts only the replies that are due."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from flwr.app import DEFAULT_TTL, Message, MessageType, Metadata
from flwr.serverapp import Grid

from fedcwan.common.messages import REPLIES_TO, ErrorCode, Failure, Header, Request
from fedcwan.common.study import Study
from fedcwan.common.wire import BadMessageError, blank_header, pack, size_of, unpack
from fedcwan.server.partners import Absence, Answer

SERVER_NODE_ID = 1

_FAILURES = {
    ErrorCode.INTERNAL: "It failed while working out its reply.",
    ErrorCode.BAD_REQUEST: "It could not read the server's request.",
    ErrorCode.VERSION_MISMATCH: "It runs another version of fedcwan.",
    ErrorCode.POLICY: "Its policy does not allow what the server asked for.",
    ErrorCode.TOO_FEW_ROWS: "None of its classes has enough rows to be reported on.",
}


@dataclass(frozen=True)
class GridPartners:
    grid: Grid
    run_id: int
    study: Study
    node_ids: Mapping[str, int]
    timeout: float | None = None
    revoked: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(self.node_ids))

    def exchange(self, round_number: int, requests: Mapping[str, Request]) -> dict[str, Answer | Absence]:
        headers = {
            name: Header(study=self.study.id, round=round_number, nonce=secrets.token_hex(16))
            for name in requests
        }
        messages = [self._message(name, headers[name], request) for name, request in requests.items()]
        replies = self.grid.send_and_receive(messages, timeout=self.timeout)
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        return {
            name: self._read(by_node.get(self.node_ids[name]), headers[name], request)
            for name, request in requests.items()
        }

    def _message(self, name: str, header: Header, request: Request) -> Message:
        metadata = Metadata(
            run_id=self.run_id,
            message_id="",
            src_node_id=SERVER_NODE_ID,
            dst_node_id=self.node_ids[name],
            reply_to_message_id="",
            group_id=str(header.round),
            created_at=time.time(),
            ttl=DEFAULT_TTL,
            message_type=MessageType.TRAIN,
        )
        return Message(content=pack(header, request), metadata=metadata)  # type: ignore[call-overload,no-any-return]

    def _read(self, message: Message | None, header: Header, request: Request) -> Answer | Absence:
        if message is None:
            limit = "" if self.timeout is None else f" within {self.timeout:g} s"
            return Absence(f"It did not answer in round {header.round}{limit}.")
        if message.has_error():
            return Absence(f"It failed in round {header.round}.")
        try:
            returned, reply = unpack(message.content, self.study, (*REPLIES_TO[type(request)], Failure))
        except BadMessageError as error:
            return Absence(f"Its reply in round {header.round} was refused: {error}.")
        if isinstance(reply, Failure) and returned in (header, blank_header(self.study)):
            return Absence(_FAILURES[reply.error])
        if returned != header:
            return Absence(f"Its reply in round {header.round} was for another site or round.")
        return Answer(reply, size_of(message.content))
