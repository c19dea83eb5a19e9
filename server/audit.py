"""What audit.json holds. It has no ids and nothing about single rows."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fedcwan.common.errors import InputError
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study

FORMAT = 1
DOWN_WEIGHTED_UNDER = 0.6

Status = Literal["used", "down-weighted", "excluded", "absent"]


def status_of(weight: float) -> Status:
    if not weight:
        return "excluded"
    return "down-weighted" if weight < DOWN_WEIGHTED_UNDER else "used"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Evidence(Record):
    name: str
    # None when there was nothing to measure it on.
    value: float | None
    basis: Literal["the site's own word", "checked by the server"]
    # One sentence that says what the value means.
    detail: str


class RoundRecord(Record):
    round: int
    divergence: float
    conditional_weight: float
    trust: float
    weight: float


class ColumnFinding(Record):
    name: str
    finding: Literal["verified", "unverified", "dropped"]


class SentMessage(Record):
    round: int
    # The name of its class in the message schema.
    message: str
    bytes: int


class SourceAudit(Record):
    name: str
    status: Status
    reason: str
    weight: float
    conditional_weight: float
    bytes_sent: int = 0
    trust: float = 1.0
    # The bound under which it sent its summary; None for exact statistics, or if it sent none.
    epsilon: float | None = None
    rows: int | None = None
    # Why it left during the rounds, if it did. Its summary still counts.
    dropped_out: str | None = None
    # Names of reason codes, in lower case: each fault that the evidence points to.
    flags: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    rounds: tuple[RoundRecord, ...] = ()
    # One entry for each of the study's classes; None for a class that the source lacks or withholds.
    class_recall: tuple[float | None, ...] = ()
    class_divergence: tuple[float | None, ...] = ()
    # Where its class means lie, on the two axes along which the target's differ most.
    class_map: tuple[tuple[float, float] | None, ...] = ()
    columns: tuple[ColumnFinding, ...] = ()
    # Its share of the estimated gain, in points of accuracy.
    approximate_contribution: float | None = None
    sent: tuple[SentMessage, ...] = ()
    # A pooled method's own scores, by name.
    scores: Mapping[str, float] = {}


class Benefit(Record):
    verdict: Literal["helped", "no difference", "hurt", "cannot tell"]
    reason: str
    # Points of accuracy over the same method alone, with a 90% interval.
    gain: float | None = None
    interval: tuple[float, float] | None = None
    more_labels_needed: int | None = None


class BridgeAudit(Record):
    """What the rounds taught beyond the linear codes."""

    # The log odds that there is any such effect, and how far a site follows the others in it, from 0 to 1.
    odds: float
    agreement: float
    # Its part of the variance of the target's logits.
    share: float


class AccuracyEstimate(Record):
    """For the unlabelled rows, in per cent."""

    estimate: float
    lower_bound: float
    # How often the truth lies above the bound.
    confidence: float


class Scores(Record):
    """In per cent."""

    accuracy: float
    balanced_accuracy: float
    auroc: float | None


class Truth(Record):
    rows: int
    with_partners: Scores
    # None when the method cannot run alone.
    alone: Scores | None
    # The same study with exact statistics, where a simulation added privacy noise.
    without_noise: Scores | None = None


class TargetSummary(Record):
    rows: int
    labelled: int
    columns: int
    kind: str
    # By class, as estimated.
    class_shares: tuple[float, ...] = ()
    class_map: tuple[tuple[float, float] | None, ...] = ()

    @classmethod
    def of(cls, target: SiteData, kind: str, **estimates: Any) -> Self:
        labelled = int((target.labels >= 0).sum())
        return cls(
            rows=len(target.labels), labelled=labelled, columns=target.layout.width, kind=kind, **estimates
        )


class Provenance(Record):
    """What is needed to repeat the run."""

    seed: int
    versions: Mapping[str, str]
    settings: Mapping[str, float | int | str] = {}
    command: str | None = None
    # SHA-256 of each file that this machine read, by site.
    file_digests: Mapping[str, str] = {}

    @classmethod
    def of(cls, seed: int, settings: Mapping[str, float | int | str]) -> Self:
        versions = {name: version(name) for name in ("fedcwan", "torch", "numpy")}
        return cls(seed=seed, versions=versions, settings=settings)


class Audit(Record):
    format: int = FORMAT
    method: str
    rounds: int
    returns_result: bool = False
    # Whether this is a source's own model, learnt from the result that a study returned.
    is_site_run: bool = False
    classes: tuple[str, ...]
    target: TargetSummary
    sources: tuple[SourceAudit, ...]
    benefit: Benefit
    accuracy: AccuracyEstimate | None = None
    # None where the rounds showed nothing that linear codes miss.
    bridge: BridgeAudit | None = None
    truth: Truth | None = None
    # Plain sentences that a reader must not miss.
    warnings: tuple[str, ...] = ()
    provenance: Provenance

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"There is no audit at {path}. Name a folder that `fedcwan simulate` wrote.")
        try:
            audit = cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{path} is damaged or from a newer fedcwan. Copy it again, or upgrade fedcwan."
            ) from None
        if audit.format > FORMAT:
            raise InputError(f"{path} has format {audit.format}, from a newer fedcwan. Upgrade fedcwan.")
        return audit


def pooled_audit(
    method: str,
    target: SiteData,
    kind: str,
    study: Study,
    provenance: Provenance,
    weights: Mapping[str, float],
    scores: Mapping[str, Mapping[str, float]],
) -> Audit:
    """The audit of a method that pools the rows. It applies its own `weights`, and weighs no trust."""
    largest = max(weights.values(), default=0.0) or 1.0
    sources: Sequence[SourceAudit] = [
        SourceAudit(
            name=name,
            status=status_of(weight / largest),
            reason=f"This is the weight that {method} gives it, with no check on held-out rows.",
            weight=weight / largest,
            conditional_weight=weight,
            scores=scores.get(name, {}),
        )
        for name, weight in weights.items()
    ]
    return Audit(
        method=method,
        rounds=0,
        classes=study.classes,
        target=TargetSummary.of(target, kind),
        sources=tuple(sources),
        benefit=Benefit(
            verdict="cannot tell",
            reason=f"The {method} method holds out no labels, so only true labels can show it.",
        ),
        provenance=provenance,
    )
