"""Which classes without a label at the target are worth predicting there."""

from collections.abc import Iterable

import numpy as np

from fedcwan.common.arrays import Flags, Floats, softmax
from fedcwan.server.evidence.findings import Findings

# Standard errors above chance that a class's recall must reach, where the target has labels and where not.
RECOGNISED = 2.3
RECOGNISED_WITHOUT_LABELS = 0.5
# Of an even share. A class that seems rarer is more likely one that the target does not have.
LEAST_SHARE = 0.1


def taught_classes(sources: Iterable[Findings], prior: Floats, labelled: Flags) -> Flags:
    """Those that some partner can recognise and describes on the shared columns, and that rows here fit."""
    has_labels = labelled.sum() > 1
    scores = np.full(len(labelled), -np.inf)
    for source in sources:
        if source.contrasts is not None:
            summary, chance = source.summary, 1 / len(source.summary.classes)
            own = (summary.recall - chance) / np.sqrt(chance * (1 - chance) / summary.row_counts)
            own[~source.contrasts.known[summary.classes].any(axis=1)] = -np.inf
            scores[summary.classes] = np.maximum(scores[summary.classes], own)
    taught = labelled | (scores > (RECOGNISED if has_labels else RECOGNISED_WITHOUT_LABELS))
    if has_labels:
        taught[taught] = labelled[taught] | (_shares(prior[:, taught]) > LEAST_SHARE / taught.sum())
    return taught if taught.sum() > 1 else np.isfinite(scores)


def _shares(log_likelihoods: Floats) -> Floats:
    """The most likely mixture of the classes."""
    # Likelihoods from many columns are far too sure of themselves.
    spread = float((log_likelihoods - log_likelihoods.mean(axis=1, keepdims=True)).std())
    likelihoods = softmax(log_likelihoods / max(spread / 4, 1))
    shares = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(15):
        shares *= (1 / (likelihoods @ shares + 1e-30)) @ likelihoods / len(likelihoods)
    return shares
