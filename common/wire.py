"""Puts payloads into Flower's records, and checks what comes out of them."""

from collections.abc import Iterable
from typing import TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from flwr.common.serde import recorddict_to_proto
from pydantic import ValidationError

from fedcwan.common.messages import PROTOCOL_VERSION, ErrorCode, Header, Payload
from fedcwan.common.study import Study

AnyPayload = TypeVar("AnyPayload", bound=Payload)


class BadMessageError(Exception):
    """A message that breaks the schema. The text holds none of the sender's words."""

    def __init__(self, fault: str, code: ErrorCode = ErrorCode.BAD_REQUEST) -> None:
        super().__init__(fault)
        self.code = code


def pack(header: Header, payload: Payload) -> RecordDict:
    arrays = payload.specs()
    return RecordDict(
        {
            "header": ConfigRecord({**header.model_dump(), "payload": payload.code}),
            "values": ConfigRecord(payload.model_dump(mode="json", exclude=set(arrays))),
            "arrays": ArrayRecord({name: Array(getattr(payload, name)) for name in arrays}),
        }
    )


def size_of(records: RecordDict) -> int:
    """Bytes when serialised."""
    return int(recorddict_to_proto(records).ByteSize())


def unpack(
    records: RecordDict, study: Study, expected: Iterable[type[AnyPayload]]
) -> tuple[Header, AnyPayload]:
    try:
        fields = dict(records.config_records["header"])
        if fields["version"] != PROTOCOL_VERSION:
            raise BadMessageError("it speaks another version of the protocol", ErrorCode.VERSION_MISMATCH)
        if set(records) != {"header", "values", "arrays"}:
            raise BadMessageError("it has records outside the schema")
        payload_type = {kind.code: kind for kind in expected}[fields.pop("payload")]  # type: ignore[index]
        header = Header.model_validate(fields)
        arrays = {name: array.numpy() for name, array in records.array_records["arrays"].items()}
        payload = payload_type.model_validate({**records.config_records["values"], **arrays}, context=study)
    except ValidationError as error:
        first = error.errors()[0]
        fault = (
            first["ctx"]["error"] if first["type"] == "value_error" else "its fields do not fit the schema"
        )
        raise BadMessageError(str(fault)) from None
    except (KeyError, TypeError, ValueError, EOFError, MemoryError):
        raise BadMessageError("it is not the message that was due") from None
    if header.study != study.id:
        raise BadMessageError("it belongs to another study")
    return header, payload
