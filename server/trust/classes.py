"""Which classes are worth predicting at the target."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fedcwan.common.arrays import Flags, Floats, Ints, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.views import Moments, SharedCodes
from fedcwan.server.trust.findings import Findings
from fedcwan.server.trust.skill import recognised_classes

VETTING = DEFAULTS.vetting
ITERATIONS = 15


def classes_to_predict(target: Target, sources: Sequence[Findings], given_shares: Floats | None) -> Flags:
    """Returns those with a label, and those that some source describes on the shared columns.

    But whoever labelled every class alike, and left one out, may not have it. Then it needs a given share, or
    a source that can recognise it and rows here that fit it.
    """
    counts, reported = target.label_counts, [source.moments for source in sources if source.moments]
    classes = counts > 0
    for source in (source for source in sources if source.moments):
        # A private site's noise can hide a class, and cannot show that there is none.
        classes[np.setdiff1d(source.summary.classes, source.dropped_classes)] = True
    doubtful = classes & (counts == 0) & (given_shares is None or np.isnan(given_shares))
    # Very few labels drawn at random can come out even by chance, and miss a class.
    if target.shared and doubtful.any() and target.by_class and counts.max() >= DEFAULTS.blend.folds:
        recognised = np.concatenate([recognised_classes(own.summary) for own in sources if own.moments])
        classes &= ~doubtful | np.isin(np.arange(len(counts)), recognised)
        shares = _mixture_shares(target.shared, reported, classes, target.labels)
        classes[classes] = ~doubtful[classes] | (shares * len(shares) > VETTING.absent_share)
    return classes


def _mixture_shares(shared: SharedCodes, reported: Sequence[Moments], classes: Flags, labels: Ints) -> Floats:
    """Returns the likeliest shares of Gaussians about the class means, by EM (Saerens and others 2002)."""
    sums, counts = reduce(np.add, (shared.spread(moments, len(classes)) for moments in reported))
    means, own = sums / np.maximum(counts, 1), Moments.of_labelled(shared.values, labels)
    assert own is not None
    # Each site centres its codes on its own classes, so the labelled ones must be lined up first.
    means += (own.means - means[own.classes]).mean(axis=0)
    means[own.classes] = (means[own.classes] + own.means) / 2
    means = means[classes]
    logs = shared.values @ means.T - np.square(means).sum(axis=1) / 2
    # Likelihoods from many correlated columns are far too sure of themselves.
    likelihoods = softmax(logs / max(float((logs - logs.mean(axis=1, keepdims=True)).std()) / 4, 1))
    shares = np.full(len(means), 1 / len(means))
    for _ in range(ITERATIONS):
        shares *= (1 / (likelihoods @ shares + 1e-30)) @ likelihoods / len(likelihoods)
    return shares
