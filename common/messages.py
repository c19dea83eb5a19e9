"""The schema of everything that crosses the wire.

A study has three kinds of exchange: round 0 asks for the once-only summary, rounds 1 to `Study.rounds`
train, and one more carries the verdict.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from fedcwan.common.bridge import FACTORS, Bridge
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.limits import MAX_EPSILON
from fedcwan.common.study import HEX_TOKEN, Study

PROTOCOL_VERSION = 3
MAX_ROW_COUNT = 10**9
# No honest class mean of a code is larger: that of 2 rows among 10 million, standardised, is 2,237.
MAX_CODE = 3000.0
MAX_NOISE = 1e7
# A covariance grows with the square of this.
MOST_COVARIANCE_CODES = 300
MOST_UNITS = DEFAULTS.bridge.width + 2 * DEFAULTS.bridge.most_inputs


class ErrorCode(IntEnum):
    """Why a site did not answer. A code, because an error's text could quote its data."""

    INTERNAL = 1
    BAD_REQUEST = 2
    VERSION_MISMATCH = 3
    POLICY = 4
    TOO_FEW_ROWS = 5


class ReasonCode(IntEnum):
    """Why a site got its weight."""

    SOUND = 0
    THIN_EVIDENCE = 1
    WEAK_SIGNAL = 2
    NO_SIGNAL = 3
    CLASSES_SWAPPED = 4
    CLASSES_SCRAMBLED = 5
    COLUMNS_DISAGREE = 6
    CONTRADICTED = 7
    LESS_RELEVANT = 8
    IMPLAUSIBLE = 9
    DUPLICATE = 10
    DISPUTED = 11
    LESS_INFORMATIVE = 12
    PRIVACY_NOISE = 13

    @property
    def sentence(self) -> str:
        return _REASONS[self]


# The reasons that accuse a site. The others only say why it teaches less.
FAULTS = (
    ReasonCode.CLASSES_SWAPPED,
    ReasonCode.CLASSES_SCRAMBLED,
    ReasonCode.COLUMNS_DISAGREE,
    ReasonCode.CONTRADICTED,
    ReasonCode.IMPLAUSIBLE,
    ReasonCode.DUPLICATE,
    ReasonCode.DISPUTED,
)
_REASONS = {
    ReasonCode.SOUND: "Its labels can be predicted from its rows, and nothing speaks against it.",
    ReasonCode.THIN_EVIDENCE: "It has too few rows to show how its classes differ. That is no fault.",
    ReasonCode.WEAK_SIGNAL: "Its classes differ little on its columns, so it teaches less. That is no fault.",
    ReasonCode.NO_SIGNAL: (
        "No signal: its labels cannot be predicted from its rows better than by chance. "
        "That need not be a fault: weak columns look the same as mixed-up labels."
    ),
    ReasonCode.CLASSES_SWAPPED: "Two of its classes look swapped.",
    ReasonCode.CLASSES_SCRAMBLED: "Its classes do not line up with those of the same name elsewhere.",
    ReasonCode.COLUMNS_DISAGREE: "Some of its shared columns disagree with the target's and were dropped.",
    ReasonCode.CONTRADICTED: "The target's own labels contradict it.",
    ReasonCode.LESS_RELEVANT: "It lies far from the other sites, and counts less. That is no fault.",
    ReasonCode.IMPLAUSIBLE: "Its figures do not fit together.",
    ReasonCode.DUPLICATE: "Its rows seem to be those of another partner, and count only once.",
    ReasonCode.DISPUTED: "It and another partner contradict each other, and nothing shows which is right.",
    ReasonCode.LESS_INFORMATIVE: (
        "It has fewer rows, classes or useful shared columns than another partner. That is no fault."
    ),
    ReasonCode.PRIVACY_NOISE: (
        "At its size, its privacy noise hides much of how its classes differ. That is no fault."
    ),
}


@dataclass(frozen=True)
class Spec:
    """An array's type, axes and range. Axes of one name have one length throughout a message."""

    dtype: type[np.generic]
    axes: tuple[str, ...]
    low: float
    high: float

    def check(self, array: np.ndarray[Any, Any], lengths: dict[str, int]) -> str | None:
        if array.dtype != self.dtype or array.ndim != len(self.axes):
            return "has the wrong type"
        if any(lengths.setdefault(axis, n) != n for axis, n in zip(self.axes, array.shape, strict=True)):
            return "has the wrong shape"
        # NaN fails both comparisons.
        if not ((array >= self.low) & (array <= self.high)).all():
            return "is out of range"
        return None


def _floats(*axes: str, low: float = -1e3, high: float = 1e3) -> Spec:
    return Spec(np.float32, axes, low, high)


def _counts(*axes: str, low: int = 0) -> Spec:
    return Spec(np.int32, axes, low, MAX_ROW_COUNT)


Array = np.ndarray[Any, Any]


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: int = Field(default=PROTOCOL_VERSION, description="the protocol's version")
    study: str = Field(pattern=HEX_TOKEN, description="the study's id")
    round: int = Field(ge=0, description="the round")
    nonce: str = Field(pattern=HEX_TOKEN, description="a random token that the reply returns")


class Payload(BaseModel):
    """A message's body. Validated with a `Study` as context, it is also checked against that study."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)
    # Names the payload on the wire.
    code: ClassVar[int]

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        fields = cls.model_fields.items()
        return {name: note for name, field in fields for note in field.metadata if isinstance(note, Spec)}

    @model_validator(mode="after")
    def _check_arrays(self, info: ValidationInfo) -> Self:
        lengths = {
            "hidden": DEFAULTS.hidden_width,
            "embedding": DEFAULTS.embedding_width,
            "discriminator": DEFAULTS.discriminator_width,
            "domain": 2,
            "factor": FACTORS,
        }
        index_limits = {"units": MOST_UNITS}
        if isinstance(study := info.context, Study):
            lengths["study class"] = len(study.classes)
            index_limits |= {"classes": len(study.classes), "codes": len(study.code_columns)}
        for name, spec in self.specs().items():
            array = getattr(self, name)
            if fault := spec.check(array, lengths):
                raise ValueError(f"{name} {fault}")
            if name in index_limits and ((np.diff(array) <= 0).any() or (array >= index_limits[name]).any()):
                raise ValueError(f"{name} is not a rising list of the study's indices")
        if lengths.get("class") == 0:
            raise ValueError("classes is empty")
        paired = lengths.get("paired code", 0)
        if paired and (paired != lengths["code"] or paired > MOST_COVARIANCE_CODES):
            raise ValueError("covariance has the wrong shape")
        if lengths.get("paired unit", 0) not in (0, lengths.get("unit", 0)):
            raise ValueError("unit_covariance has the wrong shape")
        if lengths.get("bridge unit", 0) > MOST_UNITS:
            raise ValueError("the bridge is too wide")
        return self


class BridgeLayer(Payload):
    bridge_inputs: Annotated[Array, _counts("bridge unit", "factor"), Field(description="bridge layer")]
    bridge_weight: Annotated[Array, _floats("bridge unit", "factor"), Field(description="bridge layer")]
    bridge_bias: Annotated[Array, _floats("bridge unit", "factor"), Field(description="bridge layer")]

    @property
    def bridge(self) -> Bridge:
        return Bridge(self.bridge_inputs, self.bridge_weight, self.bridge_bias)

    @staticmethod
    def fields_for(bridge: Bridge) -> dict[str, Any]:
        return {f"bridge_{name}": array for name, array in bridge._asdict().items()}


class SummaryRequest(Payload):
    """Asks for the once-only summary."""

    code = 1


class TrainRequest(BridgeLayer):
    """The shared networks, and how long to train against them."""

    code = 2

    steps: int = Field(ge=1, le=1000, description="training steps to take")
    second_weight: Annotated[Array, _floats("hidden", "embedding"), Field(description="second layer")]
    second_bias: Annotated[Array, _floats("embedding"), Field(description="second layer")]
    classifier_weight: Annotated[Array, _floats("embedding", "study class"), Field(description="classifier")]
    classifier_bias: Annotated[Array, _floats("study class"), Field(description="classifier")]
    judge_hidden_weight: Annotated[
        Array, _floats("embedding", "discriminator"), Field(description="discriminator")
    ]
    judge_hidden_bias: Annotated[Array, _floats("discriminator"), Field(description="discriminator")]
    judge_output_weight: Annotated[
        Array, _floats("discriminator", "domain"), Field(description="discriminator")
    ]
    judge_output_bias: Annotated[Array, _floats("domain"), Field(description="discriminator")]


class Verdict(Payload):
    """Ends the study for one site."""

    code = 3

    weight: float = Field(ge=0, le=1, description="the weight that this site got")
    reason: ReasonCode = Field(description="a code for why")


Similarity = Annotated[
    Array, _floats("class", "class", low=-1, high=1), Field(description="how alike each two classes are")
]
_CODE_MEANS = _floats("class", "code", low=-MAX_CODE, high=MAX_CODE)
_COVARIANCE = _floats("paired code", "paired code")


class NoisySummary(Payload):
    classes: Annotated[
        Array, _counts("class"), Field(description="the classes; a site gives all of the study's")
    ]
    row_counts: Annotated[Array, _counts("class", low=1), Field(description="people in each class")]
    count_noise: float = Field(gt=0, le=MAX_NOISE, description="the standard deviation of a count's noise")
    skill: float = Field(ge=0, le=1, description="the part of the classes' differences that is not chance")
    skill_score: float = Field(description="the same in standard errors")
    similarity: Similarity
    codes: Annotated[Array, _counts("code"), Field(description="the codes of the site's shared columns")]
    code_means: Annotated[Array, _CODE_MEANS, Field(description="their mean in each class")]
    sum_noise: Annotated[
        Array,
        _floats("code", low=0, high=MAX_NOISE),
        Field(description="the noise in a class's sum of each code; 0 if it was not measured"),
    ]
    covariance: Annotated[
        Array, _COVARIANCE, Field(description="their covariance within classes, pooled; up to 300 codes")
    ]
    covariance_noise: float = Field(
        ge=0, le=MAX_NOISE, description="the noise in each of its entries; 0 if it was not measured"
    )


class PrivateSummary(NoisySummary):
    """What a source sends once. Every figure in it comes from noisy counts and sums."""

    code = 8

    epsilon: float = Field(gt=0, le=MAX_EPSILON, description="the site's bound")


class Summary(Payload):
    """Takes its place at a site that has lifted its bound."""

    code = 4

    classes: Annotated[
        Array, _counts("class"), Field(description="the classes reported on; smaller ones are withheld")
    ]
    row_counts: Annotated[Array, _counts("class", low=1), Field(description="rows in each class")]
    recall: Annotated[
        Array, _floats("class", low=0, high=1), Field(description="cross-validated recall of each class")
    ]
    similarity: Similarity
    codes: Annotated[Array, _counts("code"), Field(description="the shared columns' codes reported on")]
    code_means: Annotated[
        Array, _CODE_MEANS, Field(description="their mean in each class, with a stand-in for a small group")
    ]
    covariance: Annotated[
        Array,
        _COVARIANCE,
        Field(
            description="their covariance within classes, pooled; only with 3 rows a code, up to 300 codes"
        ),
    ]
    may_be_pooled: bool = Field(description="whether they may go into the result that other sites get")


class UnitStatistics(Payload):
    classes: Annotated[Array, _counts("class"), Field(description="the classes of its summary")]
    units: Annotated[Array, _counts("unit"), Field(description="the bridge's units that are reported on")]
    unit_means: Annotated[
        Array,
        _floats("class", "unit"),
        Field(description="their mean in each class; 0 if it was not measured"),
    ]
    unit_noise: Annotated[
        Array, _floats("unit", low=0, high=MAX_NOISE), Field(description="the noise in a class's sum of each")
    ]
    unit_covariance: Annotated[
        Array,
        _floats("paired unit", "paired unit", low=-1, high=1),
        Field(description="their covariance within classes, pooled; only from a site without a bound"),
    ]


class ClassMeans(UnitStatistics):
    """What a source sends in each round. A private one's first layer sees only made-up rows."""

    code = 5

    means: Annotated[
        Array,
        _floats("class", "embedding", low=-1, high=1),
        Field(description="each class's mean embedding by the first layer"),
    ]
    spreads: Annotated[
        Array, _floats("class", low=0, high=1), Field(description="one spread of each class's embeddings")
    ]


class PooledResult(Verdict, BridgeLayer, UnitStatistics, NoisySummary):
    """Takes its place if the study returns a result: the other sites' statistics, pooled as if of one."""

    code = 9

    is_standardised: bool = Field(description="whether shared features are scaled as by a site with no bound")
    unit_rows: float = Field(ge=0, description="how many rows the means of the units are worth")


class Acknowledgement(Payload):
    """Confirms the verdict."""

    code = 6


class Failure(Payload):
    """Stands in for a reply that the site cannot or will not give."""

    code = 7

    error: ErrorCode = Field(description="a code for what went wrong")


Request = SummaryRequest | TrainRequest | Verdict | PooledResult
AnySummary = NoisySummary | Summary
Reply = PrivateSummary | Summary | ClassMeans | Acknowledgement | Failure
REPLIES_TO: dict[type[Request], tuple[type[Reply], ...]] = {
    SummaryRequest: (PrivateSummary, Summary),
    TrainRequest: (ClassMeans,),
    Verdict: (Acknowledgement,),
    PooledResult: (Acknowledgement,),
}
REPLIES = tuple(dict.fromkeys(kind for kinds in REPLIES_TO.values() for kind in kinds))
VERDICTS = Verdict, PooledResult
