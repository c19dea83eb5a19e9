"""The tracing attack of Dwork and others (2015): does a class's mean lean towards a known row?"""

import numpy as np
from sklearn.metrics import roc_auc_score

from fedcwan.common.messages import PrivateSummary, Summary, SummaryRequest
from fedcwan.common.site_data import Column, Kind, Layout, SiteData
from fedcwan.common.study import Study
from fedcwan.simulations.federated import source_of

CLASSES = ("first", "second")


def attack(
    sizes: tuple[int, int], width: int, kind: Kind, epsilon: float | None, releases: int
) -> dict[str, float]:
    """Returns the AUC of members of the first class against strangers.

    The classes do not differ, so the attacker knows that their true contrast is 0.
    """
    rng, labels = np.random.default_rng([*sizes, width]), np.arange(2).repeat(sizes)
    columns = tuple(Column(name=str(index)) for index in range(width))
    study = Study(classes=CLASSES, shared_columns=columns, shared_as_features=kind == "features")
    scores = []
    for seed in range(releases):
        rows, strangers = rng.standard_normal((len(labels), width)), rng.standard_normal((sizes[0], width))
        site = SiteData("site", rows, Layout(width=width), labels, CLASSES)
        summary = source_of(site, study, epsilon, seed).answer(0, SummaryRequest())
        assert isinstance(summary, PrivateSummary | Summary)
        contrast, is_value = np.zeros(width), summary.codes < width
        contrast[summary.codes[is_value]] = np.subtract(*summary.code_means[:, is_value])
        scores.append(
            [rows[: sizes[0]] @ contrast, strangers @ contrast] / (np.linalg.norm(contrast) + 1e-12)
        )
    is_member = np.broadcast_to([[True], [False]], np.shape(scores))
    return {"auc": float(roc_auc_score(is_member.ravel(), np.ravel(scores)))}
