"""Small made-up sites whose classes have the same means on the columns that they share."""

import numpy as np
import pandas as pd

from fedcwan import CWANClassifier

SHARED = ["age", "pulse", "weight", "height", "sugar", "pressure", "iron", "salt"]


def site(seed, rows=300, classes=3, shared=SHARED, own=4, strength=0.8):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rows) % classes)
    common = np.random.default_rng(99).standard_normal((classes, len(SHARED)))
    centres = np.hstack([common, rng.standard_normal((classes, own)) / 3])
    values = strength * centres[labels] + rng.standard_normal((rows, centres.shape[1]))
    private = [f"reading {letter} of site {seed}" for letter in "abcdefghijklmnop"[:own]]
    return pd.DataFrame(values, columns=SHARED + private)[[*shared, *private]], labels


def few(labels, per_class):
    ranks = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    return np.where(ranks < per_class, labels, -1)


def fit(X, y, sources=None, **settings):
    return CWANClassifier(random_state=0, **settings).fit(X, y, sources=sources)


def accuracy(model, labels):
    return (model.transduction_ == labels).mean()


def source(model, name):
    return next(entry for entry in model.audit_["sources"] if entry["name"] == name)


def findings(model, name):
    return {column["name"]: column["finding"] for column in source(model, name)["columns"]}
