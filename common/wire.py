"""Puts payloads into Flower's records, and checks what comes out of them."""

from collections.abc import Iterable
from typing import TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, Context, RecordDict
from flwr.common.serde import recorddict_from_proto, recorddict_to_proto
from flwr.proto.recorddict_pb2 import RecordDict as WireRecords
from pydantic import ValidationError

from fedcwan.common.messages import PROTOCOL_VERSION, ErrorCode, Header, Payload
from fedcwan.common.study import Study

AnyPayload = TypeVar("AnyPayload", bound=Payload)

# Our own Grids hold one run.
RUN_ID = 1


class BadMessageError(Exception):
    """A message that breaks the schema. The text holds none of the sender's words."""

    def __init__(self, fault: str, code: ErrorCode = ErrorCode.BAD_REQUEST) -> None:
        super().__init__(fault)
        self.code = code


def context_of(node_id: int) -> Context:
    return Context(RUN_ID, node_id, {}, RecordDict(), {})


def blank_header(study: Study) -> Header:
    """For a payload that belongs to no exchange: one that is stored, or answers an unreadable request."""
    return Header(study=study.id, round=0, nonce="0" * 32)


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
    except BadMessageError:
        raise
    except Exception:
        # NumPy meets foreign bytes with errors of many types.
        raise BadMessageError("it is not the message that was due") from None
    if header.study != study.id:
        raise BadMessageError("it belongs to another study")
    return header, payload


def to_bytes(payload: Payload, study: Study) -> bytes:
    """Equal payloads give equal bytes."""
    return recorddict_to_proto(pack(blank_header(study), payload)).SerializeToString(deterministic=True)


def from_bytes(stored: bytes, study: Study, expected: Iterable[type[AnyPayload]]) -> AnyPayload:
    return unpack(recorddict_from_proto(WireRecords.FromString(stored)), study, expected)[1]
