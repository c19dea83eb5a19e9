"""Logistic regression as a statistician would use it on several sites: alone, federated, or on pooled rows.

Each site standardises its own columns. Labels are indices into a common list of classes.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from fedcwan.common.arrays import Floats, Ints, one_hot, softmax
from fedcwan.common.reading.names import name_key
from fedcwan.common.site_data import SiteData
from fedcwan.server.learning.posterior import laplace
from fedcwan.server.learning.shares import intercepts_for

# The ridge on the target's correction. Of 3, 10, 30 and 100, this gives the peer its best AUROC.
CORRECTION_RIDGE = 30.0
Labelled = tuple[pd.DataFrame, Ints]


def design_of(site: SiteData) -> pd.DataFrame:
    """Returns z-scores within ±5 and centred indicators, with gaps at the mean, by column and category."""
    columns = {}
    for column, values in zip(site.layout.columns, site.values.T, strict=True):
        own, name = pd.Series(values, dtype=float), name_key(column.name)
        if column.categories is None:
            columns[name] = ((own - own.mean()) / own.std()).clip(-5, 5)
        for place, category in enumerate(column.categories or ()):
            indicator = (own == place).astype(float).where(own.notna())
            columns[f"{name}={name_key(category)}"] = indicator - indicator.mean()
    return pd.DataFrame(columns).fillna(0)


def _logits(rows: Floats, labels: Ints, new_rows: Floats, n_classes: int) -> Floats:
    """scikit-learn's default model. A class that it has not seen gets the logit 0."""
    fitted = LogisticRegression(max_iter=1000).fit(rows, labels)
    logs = np.log(fitted.predict_proba(new_rows).clip(1e-300))
    logits = np.zeros((len(new_rows), n_classes))
    logits[:, fitted.classes_] = logs - logs.mean(axis=1, keepdims=True)
    return logits


def pooled(target: Labelled, sources: Sequence[Labelled], n_classes: int) -> Floats:
    """Returns the probabilities of one model on all labelled rows, with 0 for a column that a site lacks."""
    design, _ = target
    sites = [
        (own.reindex(columns=design.columns, fill_value=0), labels) for own, labels in (target, *sources)
    ]
    rows = np.vstack([own.to_numpy()[labels >= 0] for own, labels in sites])
    labels = np.concatenate([labels[labels >= 0] for _, labels in sites])
    if len(seen := np.unique(labels)) < 2:
        return np.full((len(design), n_classes), 1 / n_classes)
    logits = _logits(rows, labels, design.to_numpy(), n_classes)
    return softmax(np.where(np.isin(np.arange(n_classes), seen), logits, -np.inf))


def federated(target: Labelled, sources: Sequence[Labelled], n_classes: int) -> Floats:
    """Returns the probabilities of the partners' averaged models, corrected by the target's labels."""
    (design, labels), models = target, []
    for own, own_labels in sources:
        if len(shared := design.columns.intersection(own.columns)):
            models.append(_logits(own[shared].to_numpy(), own_labels, design[shared].to_numpy(), n_classes))
    logits = np.mean(models, axis=0) if models else np.zeros((len(design), n_classes))
    counts = np.array([np.bincount(own_labels, minlength=n_classes) + 1 for _, own_labels in sources])
    logits += intercepts_for(logits, (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0))
    if (known := labels >= 0).any():
        rows = np.pad(design.to_numpy() / np.sqrt(CORRECTION_RIDGE), ((0, 0), (0, 1)), constant_values=1)
        logits += (
            rows @ laplace(rows[known], logits[known], one_hot(labels[known], n_classes), n_classes - 1)[1]
        )
    return softmax(logits)
