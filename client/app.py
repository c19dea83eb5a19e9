"""The one ClientApp: it checks a request, lets the site answer, and sends errors only as codes."""

from collections.abc import Callable
from typing import Protocol

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from fedcwan.common.messages import REPLY_TO, ErrorCode, Failure, Header, Reply, Request
from fedcwan.common.study import Study
from fedcwan.common.wire import BadMessageError, pack, unpack


class Responder(Protocol):
    @property
    def study(self) -> Study: ...

    def answer(self, header: Header, request: Request) -> Reply: ...

    def failed(self, error: Exception) -> None:
        """Told of an error in `answer`. Its text stays at the site."""


def make_client_app(responder_for: Callable[[Context], Responder]) -> ClientApp:
    app = ClientApp()

    @app.train()
    def respond(message: Message, context: Context) -> Message:
        responder = responder_for(context)
        try:
            header, request = unpack(message.content, responder.study, REPLY_TO)
        except BadMessageError as error:
            return Message(Error(error.code), reply_to=message)
        try:
            reply = responder.answer(header, request)
        except Exception as error:
            responder.failed(error)
            reply = Failure(error=ErrorCode.INTERNAL)
        return Message(pack(header, reply), reply_to=message)

    return app
