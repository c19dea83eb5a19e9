"""The terms on which a client and the server use Flower's Fleet API."""

from enum import Enum

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import StudyError
from fedcwan.common.messages import MOST_UNITS
from fedcwan.common.study import Study

VERSION_HEADER = "fedcwan-protocol"
REFUSAL_HEADER = "fedcwan-refusal"
# The server holds a client's call for this long when it has nothing to ask.
HOLD_SECONDS = 10
CLOCK_TOLERANCE_SECONDS = 300


def size_limit(study: Study) -> int:
    """The most bytes that either side reads of one body: more than the study's largest message."""
    classes, measures = len(study.classes), len(study.measure_columns)
    return 2**20 + 16 * (classes + 1) * (classes + measures + DEFAULTS.embedding_width + MOST_UNITS)


class Refusal(Enum):
    """Why the server turns a call away: the HTTP status, and what the site is told."""

    NO_ROUTE = 404, "The server has no such route."
    TOO_LARGE = 413, "The message is over the study's size limit, or does not state its size."
    MALFORMED = 400, "The server could not read the message."
    NO_KEY = 401, "The call was not signed with a site's key."
    UNKNOWN_KEY = (
        401,
        "Unknown key: the server's kit does not list this site. Ask the study's owner to add it.",
    )
    REVOKED_KEY = 401, "Revoked key: this kit no longer works. Ask the study's owner for a new one."
    CLOCK_SKEW = (
        401,
        f"Clock skew: this machine's clock is over {CLOCK_TOLERANCE_SECONDS // 60} minutes "
        "from the server's. Set the time on both.",
    )
    VERSION_MISMATCH = (
        400,
        "Version mismatch: the server runs another version of fedcwan. Install the same on both.",
    )
    NOT_DUE = 409, "The reply is for another site or round."
    REPLACED = 409, "Another client has joined with this kit. Each site needs its own kit, and one client."
    DISMISSED = 410, "The study went on without this site. Ask the study's owner, whose audit says why."

    def __init__(self, status: int, sentence: str) -> None:
        self.status = status
        self.sentence = sentence

    @property
    def summary(self) -> str:
        return self.name.lower().replace("_", " ")


class RefusedError(StudyError):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.sentence)
        self.refusal = refusal
