"""The sentences of the audit that a reader must not miss."""

from collections.abc import Iterator

import numpy as np

from fedcwan.common.messages import ReasonCode
from fedcwan.common.reading.names import listed
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Lesson
from fedcwan.server.trust.vetting import Vetted


def warnings_of(target: Target, vetted: Vetted, lesson: Lesson) -> Iterator[str]:
    sources, advice = vetted.sources.values(), lesson.advice
    if advice.consensus is None and any(ReasonCode.CONTRADICTED in source.flags for source in sources):
        yield (
            "The target's own labels contradict every partner that has usable shared columns, so none was "
            "followed. Check that the class names mean the same at all sites."
        )
    if vetted.tie:
        yield (
            f"The partners contradict each other, {' against '.join(map(listed, vetted.tie))}, so neither "
            "side was followed. More labels would show whose classes are swapped."
        )
    if advice.consensus is not None and lesson.following < 0.5:
        yield (
            "The target's labels show that it differs from its partners, so the result takes only "
            f"{lesson.following:.0%} of what they teach. The weights divide that part among them."
        )
    findings = {column.finding for source in sources for column in source.columns}
    if "unverified" in findings and "verified" not in findings:
        yield (
            "The shared columns are unverified: they are too few, or too little correlated, to show that "
            "they mean the same at every site."
        )
    names = np.array(target.study.classes)
    unlabelled = ~np.isin(np.arange(len(names)), target.labels)
    if (taught := unlabelled & advice.classes).any():
        yield f"These classes have no label here, and rest on partners alone: {listed(names[taught])}."
    if not advice.classes.all():
        yield (
            "These classes are not predicted, for they have no label here and the shared columns do not "
            f"show them among the rows: {listed(names[~advice.classes])}. Label a row to bring one in."
        )
