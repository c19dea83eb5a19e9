"""Who is believed, how much each counts, and what the target learns with them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedcwan.common.arrays import Flags, Floats
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.messages import AnySummary, ReasonCode, UnitStatistics
from fedcwan.common.reading.names import listed
from fedcwan.common.study import Study
from fedcwan.server.learning.bridge import Measurement
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Advice, Lesson, Teacher
from fedcwan.server.learning.units import TargetUnits
from fedcwan.server.learning.views import Moments
from fedcwan.server.trust.skill import are_plausible
from fedcwan.server.trust.vetting import Vetted, vet
from fedcwan.server.trust.weighing import Weighing


@dataclass(frozen=True)
class Standing:
    vetted: Vetted
    weighing: Weighing
    # None while neither labels nor partners tie the rows to the classes.
    lesson: Lesson | None

    def on_bridge(self, units: TargetUnits, replies: Mapping[str, UnitStatistics]) -> dict[str, Moments]:
        """Returns the sites' means of the units, but for columns and classes that vetting has refused."""
        found = {}
        for name, reply in replies.items():
            if (offer := self.vetted.offers.get(name)) and are_plausible(reply):
                found[name] = units.reported(reply, *offer)
        return {name: moments for name, moments in found.items() if moments}

    def required_lesson(self) -> Lesson:
        if self.lesson is None:
            raise _refusal(self.vetted)
        return self.lesson


def weigh(
    target: Target, teacher: Teacher, summaries: Mapping[str, AnySummary], bridge: Measurement | None = None
) -> Standing:
    lesson = teacher.alone
    vetted = vet(summaries, target, None if lesson is None else teacher.soft_labels(lesson), bridge)
    weighing = Weighing(vetted.sources, target, teacher.given_shares, bridge)
    if advice := weighing.advice():
        lesson = teacher.teach(advice)
        is_noise = _is_mostly_noise(advice, teacher, weighing)
        if is_noise or (advice.consensus and teacher.is_outdone(lesson)):
            vetted.overrule(for_noise=is_noise)
            lesson, weighing = teacher.alone, Weighing(vetted.sources, target)
    return Standing(vetted, weighing, lesson)


def reweighed(standing: Standing, teacher: Teacher, conditional: Mapping[str, float]) -> Standing:
    """Returns the standing with each source's trust multiplied by its `conditional` weight."""
    advice = standing.weighing.advice(conditional)
    return replace(standing, lesson=teacher.teach(advice)) if advice else standing


def _is_mostly_noise(advice: Advice, teacher: Teacher, weighing: Weighing) -> bool:
    if advice.consensus is None or advice.effects is not None:
        return False
    return teacher.suffices(advice) and weighing.is_mostly_noise(advice.consensus)


def check_given_shares(shares: Floats | None, predicted: Flags, study: Study) -> None:
    if shares is not None and (lost := np.flatnonzero(~np.isnan(shares) & ~predicted)).size:
        raise InputError(
            f"The class {study.classes[lost[0]]!r} cannot have a share: it has no label here, and "
            "no partner can teach it. Label a few of its rows."
        )


def _refusal(vetted: Vetted) -> Exception:
    lack = "The target has labels for fewer than two classes"
    if not vetted.sources:
        return StudyError(f"{lack}, and no partner reported. Label a few rows of each class, or run again.")
    if vetted.tie:
        first, second = map(listed, vetted.tie)
        return InputError(
            f"The partners contradict each other, {first} against {second}: the classes look swapped on one "
            f"side. {lack}, so nothing shows which. Label a few rows of each class, or check the "
            "partners' labels."
        )
    if all(ReasonCode.PRIVACY_NOISE in source.flags for source in vetted.sources.values()):
        return InputError(
            f"{lack}, and its partners are so small that privacy noise hides how their classes differ. "
            "Label a few rows of each class, share fewer columns, or find larger partners."
        )
    flags = [f"{name}: {text}" for name, source in vetted.sources.items() for text in source.flags.values()]
    return InputError(
        f"{lack}, and no partner's shared columns are usable, so nothing ties its rows to the classes. "
        f"Label a few rows of each class, or check the shared columns. {' '.join(flags[:3])}".strip()
    )
