"""The one ClientApp: it checks a request, lets the site answer, and sends errors only as codes."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import Mod

from fedcwan.common.messages import REPLIES_TO, ErrorCode, Failure, Header, Reply, Request
from fedcwan.common.study import Study
from fedcwan.common.wire import BadMessageError, blank_header, pack, size_of, unpack


class Responder(Protocol):
    @property
    def study(self) -> Study: ...

    def answer(self, header: Header, request: Request) -> Reply: ...

    def failed(self, error: Exception) -> None:
        """Told of an unreadable request, or of an error in `answer`. Its text stays at the site."""


AnyResponder = TypeVar("AnyResponder", bound=Responder)


def make_client_app(
    responder_for: Callable[[Context], AnyResponder],
    record: Callable[[AnyResponder, Header, Reply, int], None] | None = None,
    mods: Sequence[Mod] = (),
) -> ClientApp:
    """`record` is shown each reply and its size. If it fails, the reply does not leave."""
    app = ClientApp(mods=list(mods))

    @app.train()
    def respond(message: Message, context: Context) -> Message:
        responder = responder_for(context)
        header = blank_header(responder.study)
        try:
            header, request = unpack(message.content, responder.study, REPLIES_TO)
            reply = responder.answer(header, request)
        except Exception as error:
            responder.failed(error)
            reply = Failure(error=error.code if isinstance(error, BadMessageError) else ErrorCode.INTERNAL)
        records = pack(header, reply)
        if record is not None:
            record(responder, header, reply, size_of(records))
        return Message(records, reply_to=message)

    return app
