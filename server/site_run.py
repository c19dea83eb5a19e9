"""A source's own model. For that last step it is a target with one partner: the others' pooled result."""

from dataclasses import replace

import numpy as np

from fedcwan.common.arrays import UNLABELLED, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.common.matching import class_indices
from fedcwan.common.messages import PooledResult, Verdict
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.audit import Scores, SourceAudit
from fedcwan.server.conclusion import conclude
from fedcwan.server.learning.bridge import Measurement
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Teacher
from fedcwan.server.learning.units import Inputs, TargetUnits
from fedcwan.server.outcome import Outcome
from fedcwan.server.scoring import score
from fedcwan.server.trust.entries import source_audits
from fedcwan.server.trust.standing import Standing, weigh

OTHERS = "the other sites"


def site_outcome(data: SiteData, study: Study, verdict: Verdict, seed: int = 0) -> Outcome:
    """Returns the site's model on all its columns. Without a result, it learns alone."""
    study, verdict = _without_absent_classes(data, study, verdict)
    # A class that the study lacks is still one of the site's own.
    strays = np.unique(data.labels[(data.labels >= 0) & (class_indices(data, study) < 0)])
    classes = (*study.classes, *(data.classes[label] for label in strays))
    target, teacher, standing = _learn(data, study.model_copy(update={"classes": classes}), verdict, seed)

    if standing.lesson is None:
        raise InputError(
            f"{data.name} has labels for fewer than two classes, and no result ties its rows to the others. "
            "Label a few rows of each class, and fit again."
        )

    def audits(gain: float | None) -> tuple[SourceAudit, ...]:
        return tuple(source_audits(standing, {OTHERS: 1.0}, len(classes), gain).values())

    outcome = conclude(target, teacher, standing, audits, seed)
    return replace(outcome, audit=outcome.audit.model_copy(update={"rounds": 0, "is_site_run": True}))


def external_scores(data: SiteData, study: Study, verdict: Verdict, seed: int = 0) -> Scores | None:
    """Returns how well the result predicts the site's labelled rows, with none of their labels.

    None if it ties the rows to no class.
    """
    labels, rng = class_indices(data, study), np.random.default_rng(seed)
    if not isinstance(verdict, PooledResult) or not len(verdict.codes) or labels.max() < 0:
        return None
    # Labelled rows come first. The others only help to scale the columns.
    rows = np.sort(np.lexsort((rng.random(len(labels)), labels < 0))[: DEFAULTS.target_rows])
    hidden = replace(data.take(rows), labels=np.full(len(rows), UNLABELLED))
    if (lesson := _learn(hidden, study, verdict, seed)[2].lesson) is None:
        return None
    is_known = labels[rows] >= 0
    return score(softmax(lesson.logits[is_known]), labels[rows][is_known])


def _without_absent_classes(data: SiteData, study: Study, verdict: Verdict) -> tuple[Study, Verdict]:
    """A site with many labels and none of a class does not have it. Keeping it would cost the experts."""
    labels = class_indices(data, study)
    present = np.unique(labels[labels >= 0])
    if len(present) < 2 or np.count_nonzero(labels >= 0) < DEFAULTS.blend.expert_labels * len(study.classes):
        return study, verdict
    study = study.model_copy(update={"classes": tuple(study.classes[at] for at in present)})
    if not isinstance(verdict, PooledResult):
        return study, verdict
    if (kept := np.isin(verdict.classes, present)).sum() < 2:
        return study, Verdict(weight=verdict.weight, reason=verdict.reason)
    fields = {name: getattr(verdict, name)[kept] for name in ("row_counts", "code_means", "unit_means")}
    fields["classes"] = np.searchsorted(present, verdict.classes[kept])
    fields["similarity"] = verdict.similarity[np.ix_(kept, kept)]
    return study, verdict.model_copy(update=fields)


def _learn(data: SiteData, study: Study, verdict: Verdict, seed: int) -> tuple[Target, Teacher, Standing]:
    target = Target(data, study, np.random.default_rng(seed))
    teacher = Teacher(target)
    if not isinstance(verdict, PooledResult):
        return target, teacher, weigh(target, teacher, {})
    standing = weigh(target, teacher, {OTHERS: verdict})
    if target.can_bridge and verdict.unit_rows:
        units = TargetUnits(verdict.bridge, Inputs.of(target.sampled, study), target.sampled.values)
        if moments := standing.on_bridge(units, {OTHERS: verdict}).get(OTHERS):
            moments = replace(moments, counts=moments.counts * verdict.unit_rows / moments.counts.sum())
            if (bridge := Measurement(units, {OTHERS: moments}, len(study.classes))).signals:
                standing = weigh(target, teacher, {OTHERS: verdict}, bridge)
    return target, teacher, standing
