"""The product from summaries to probabilities, without the rounds, so that one stage can be left out."""

import numpy as np

from fedcwan.client.source import ExactSource
from fedcwan.common.arrays import softmax
from fedcwan.common.matching import propose_study
from fedcwan.common.messages import Summary, SummaryRequest
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Teacher
from fedcwan.server.trust.findings import Findings
from fedcwan.server.trust.vetting import vet
from fedcwan.server.trust.weighing import Weighing
from fedcwan.simulations.bench.experiments._multisite import Draw


def summaries_of(draw: Draw, min_rows: int) -> dict[str, Summary]:
    study = propose_study(draw.hidden(0), draw.sources, classes=draw.classes)
    replies = {
        site.name: ExactSource(site, study, 0, min_rows).answer(0, SummaryRequest()) for site in draw.sources
    }
    return {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}


def scores_from(
    draw: Draw, count: int, summaries: dict[str, Summary], *, vetted: bool = True
) -> dict[str, float]:
    """Returns the scores with `count` labels. Unless they are `vetted`, all sources are believed."""
    data = draw.hidden(count)
    target = Target(data, propose_study(data, draw.sources, classes=draw.classes), np.random.default_rng(0))
    sources = vet(summaries, target, None).sources if vetted else {}
    for name, summary in () if vetted else summaries.items():
        if target.shared and (moments := target.shared.reported(summary)):
            sources[name] = Findings(summary, moments=moments, view=target.shared.view(moments))
    teacher = Teacher(target)
    advice = Weighing(sources, target).advice()
    lesson = teacher.teach(advice) if advice else teacher.alone
    if vetted and advice and advice.consensus and lesson and teacher.is_outdone(lesson):
        lesson = teacher.alone
    logits = lesson.logits if lesson else np.zeros((len(target.labels), len(draw.classes)))
    return draw.scores(softmax(logits), count)
