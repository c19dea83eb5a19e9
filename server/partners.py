"""The sources, as the learning code sees them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from fedcwan.common.messages import Reply, Request

REVOKED = "Its key was revoked."


@dataclass(frozen=True)
class Answer:
    # Checked against the schema, and of the type that the request calls for.
    reply: Reply
    size: int


@dataclass(frozen=True)
class Absence:
    # One plain sentence, for the audit.
    reason: str


class Partners(Protocol):
    @property
    def names(self) -> tuple[str, ...]:
        """Every site of the study, present or not."""

    @property
    def revoked(self) -> Collection[str]:
        """Those of them whose keys have been revoked by now."""

    def exchange(self, round_number: int, requests: Mapping[str, Request]) -> Mapping[str, Answer | Absence]:
        """One entry for each request. A site that is absent once is not asked again."""
