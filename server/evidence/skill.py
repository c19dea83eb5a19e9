"""Whether a source's labels carry any signal."""

from collections.abc import Mapping

import numpy as np

from fedcwan.common.messages import ReasonCode, Summary
from fedcwan.server.evidence.contrasts import pool
from fedcwan.server.evidence.findings import Findings
from fedcwan.server.evidence.shared_rows import SharedRows

# With fewer rows, a test that finds no signal proves little.
ENOUGH_ROWS = 100
# In standard errors above chance.
SIGNIFICANT = 2.0
BEYOND_DOUBT = 3.2
# A small class leaves even a real skill of this size barely significant.
SIZEABLE_SKILL = 0.3


def judge_skill(sources: Mapping[str, Findings], shared: SharedRows | None) -> None:
    """Sets each source's trust to its skill, or to 0 where that may be luck."""
    skills = {name: _skill(source.summary) for name, source in sources.items()}
    support = (
        {} if shared is None else _support(sources, {name: z for name, (_, z) in skills.items()}, shared)
    )
    for name, source in sources.items():
        (skill, score), rows = skills[name], int(source.summary.row_counts.sum(dtype=np.int64))
        source.trust = max(skill, 0.0)
        detail = "How well its labels can be predicted on held-out rows; 0 is chance and 1 is perfect."
        source.note("skill", skill, detail, checked=False)
        # Agreement with other partners is a sign of signal too, and so is its exact opposite.
        backing = support.get(name, 0.0)
        combined = (score + (abs(backing) if score > SIGNIFICANT else backing)) / np.sqrt(2)
        if not _is_plausible(source.summary):
            source.fault(ReasonCode.IMPLAUSIBLE)
        elif len(source.summary.classes) < 2:
            source.fault(
                ReasonCode.THIN_EVIDENCE, "It reports on one class only, which teaches nothing.", factor=0
            )
        elif score > BEYOND_DOUBT or (score > SIGNIFICANT and skill > SIZEABLE_SKILL):
            continue
        elif combined > SIGNIFICANT + 0.7:
            source.trust = max(skill, 0.1)
        elif rows < ENOUGH_ROWS:
            source.fault(ReasonCode.THIN_EVIDENCE, factor=0.5 if score > 1 else 0)
        else:
            source.fault(ReasonCode.NO_SIGNAL)


def _skill(summary: Summary) -> tuple[float, float]:
    """Balanced recall corrected for chance, and the same in standard errors of random labels."""
    if (count := len(summary.classes)) < 2:
        return 0.0, 0.0
    chance = 1 / count
    excess = float(summary.recall.mean()) - chance
    # The folds share their training rows, which widens the error.
    error = 1.1 * float(np.sqrt(chance * (1 - chance) * (1 / summary.row_counts).sum())) / count
    # A skill too small to matter is no signal, however many rows are claimed for it.
    return excess / (1 - chance), excess / max(error, 0.01 * (1 - chance))


def _is_plausible(summary: Summary) -> bool:
    similarity = summary.similarity
    return bool(
        (summary.measure_counts <= summary.row_counts[:, None]).all()
        and np.allclose(similarity, similarity.T, atol=1e-3)
        and np.linalg.eigvalsh(similarity.astype(np.float64))[0] > -1e-2
    )


def _support(
    sources: Mapping[str, Findings], scores: Mapping[str, float], shared: SharedRows
) -> dict[str, float]:
    """Each source's agreement with those whose skill is beyond doubt, in standard errors of random labels."""
    contrasts = {name: source.contrasts for name, source in sources.items() if source.contrasts is not None}
    sure = [part for name, part in contrasts.items() if scores[name] > BEYOND_DOUBT]
    if not sure:
        return {}
    reference, support = pool(sure, [1.0] * len(sure)), {}
    for name in (name for name in contrasts if scores[name] <= BEYOND_DOUBT):
        own, others = contrasts[name].alongside(reference)
        if (variance := shared.noise_in_agreement(others, own.counts)) > 0:
            support[name] = float(np.vdot(own.values, others.values)) / np.sqrt(variance)
    return support
