"""What held-out labels say of a result: its accuracy, the partners' part in it, and what to label next."""

from functools import partial

import numpy as np
from scipy.special import betaincinv, stdtrit

from fedcwan.common.arrays import Floats, Ints, Matrix, softmax
from fedcwan.server.audit import AccuracyEstimate, Benefit
from fedcwan.server.learning.teacher import Lesson, Teacher

CONFIDENCE = 0.9
# A gain within this many points either way is no difference.
NEGLIGIBLE_POINTS = 2.0
# Fewer held-out labels than this support no verdict.
LEAST_LABELS = 10
SUGGESTIONS = 100


def estimate_accuracy(teacher: Teacher, lesson: Lesson) -> AccuracyEstimate | None:
    if not len(teacher.checked):
        return None
    weights = teacher.row_weights(lesson.logits)
    estimate = float(
        np.average(lesson.held_out.argmax(axis=1) == teacher.labels[teacher.checked], weights=weights)
    )
    # Clopper and Pearson's bound. Classes whose labels cannot be held out count as wrong in it.
    rows = len(weights) / float(np.mean(weights**2))
    bound = betaincinv(rows * estimate, rows * (1 - estimate) + 1, 1 - CONFIDENCE) if estimate else 0.0
    covered = softmax(lesson.logits).mean(axis=0)[np.unique(teacher.labels[teacher.checked])].sum()
    return AccuracyEstimate(
        estimate=100 * estimate, lower_bound=100 * float(bound * covered), confidence=CONFIDENCE
    )


def estimate_benefit(teacher: Teacher, lesson: Lesson, *, has_partners: bool) -> Benefit:
    """Compares the lesson with the one that the target reaches alone, on the same held-out labels."""
    alone = teacher.alone
    if alone is None:
        reason = "Every prediction rests on the partners, and there are no labels here to check them against."
        return Benefit(verdict="cannot tell", reason=reason, more_labels_needed=LEAST_LABELS * 3)
    if lesson is alone:
        reason = "No partner offered anything usable" if has_partners else "No partner took part"
        reason += ", so this is what the target reaches alone."
        return Benefit(verdict="no difference", reason=reason, gain=0, interval=(0, 0))
    unlabelled = teacher.labels < 0
    changed = lesson.logits.argmax(axis=1) != alone.logits.argmax(axis=1)
    if unlabelled.any():
        changed = changed[unlabelled]
    elif len(teacher.checked):
        # Both fit their own labels, and differ only on rows that they have not seen.
        changed = lesson.held_out.argmax(axis=1) != alone.held_out.argmax(axis=1)
    # Only rows whose prediction changes can gain or lose.
    reach = 100 * float(changed.mean())
    gain, low, high, rows = _paired_gain(teacher, lesson, alone, reach)
    measured = partial(Benefit, gain=gain, interval=(low, high))
    span = f"{gain:+.1f} points of accuracy (90% interval {low:+.1f} to {high:+.1f})"
    if max(-low, high) <= NEGLIGIBLE_POINTS:
        return measured(verdict="no difference", reason=f"Partners changed little: {span}.")
    if rows >= LEAST_LABELS and (low > 0 or high < 0):
        reason = f"On {rows:,} held-out labels, partners made a difference of {span}."
        return measured(verdict="helped" if low > 0 else "hurt", reason=reason)
    # A label tells only where the two differ, so the variance of its gain is about 100 times the reach.
    enough = 1.645**2 * 100 * reach / max(abs(gain), NEGLIGIBLE_POINTS) ** 2
    needed = int(float(f"{max(enough - rows, rows / 2, 2 * LEAST_LABELS):.1g}"))
    reason = f"With {rows:,} held-out labels the estimate is {span}; roughly {needed:,} more would tell."
    return measured(verdict="cannot tell", reason=reason, more_labels_needed=needed)


def _paired_gain(
    teacher: Teacher, lesson: Lesson, alone: Lesson, reach: float
) -> tuple[float, float, float, int]:
    if (rows := len(teacher.checked)) < 2:
        return 0.0, -reach, reach, rows
    truth = np.arange(rows), teacher.labels[teacher.checked]
    # Sharpened probabilities are nearly right-or-wrong, but a close call adds less noise.
    gains = 100 * (softmax(3 * lesson.held_out)[truth] - softmax(3 * alone.held_out)[truth])
    weights = teacher.row_weights(lesson.logits)
    gain = float(np.average(gains, weights=weights))
    # Two imagined rows, which differ as often as unlabelled ones do, keep a lucky few from looking certain.
    variance = (float(weights**2 @ (gains - gain) ** 2) + 2 * 100 * reach) / (rows * (rows - 1))
    margin = float(stdtrit(rows - 1, 0.95)) * np.sqrt(variance)
    low, high = np.clip([gain - margin, gain + margin], -reach, reach).tolist()
    return (low + high) / 2, low, high, rows


def rows_to_label(probabilities: Floats, labels: Ints, graph: Matrix) -> Ints:
    """Doubtful rows among doubtful neighbours, no two of them close together."""
    top = np.sort(probabilities, axis=1)
    doubt = (1 - top[:, -1] + top[:, -2]) * (labels < 0)
    worth = np.where(labels < 0, doubt + 2 * (graph @ doubt) + 1e-9, 0)
    chosen = []
    for _ in range(min(SUGGESTIONS, int((labels < 0).sum()))):
        chosen.append(row := int(worth.argmax()))
        worth[graph.indices[graph.indptr[row] : graph.indptr[row + 1]]] *= 0.5
        worth[row] = 0
    return np.array(chosen, dtype=np.intp)
