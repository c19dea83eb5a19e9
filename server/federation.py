"""A study from the target's side: summaries, training rounds, the result and the verdicts."""

from dataclasses import asdict

import numpy as np
import torch

from fedcwan.common.arrays import one_hot, softmax
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.losses import conditional_weights, divergences
from fedcwan.common.matching import class_indices
from fedcwan.common.messages import ReasonCode, SummaryRequest, Verdict
from fedcwan.common.preparation import fit_reduced
from fedcwan.common.progress import Progress
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.audit import Audit, Benefit, Provenance, SourceAudit, TargetSummary, status_of
from fedcwan.server.model import Layer, Model
from fedcwan.server.outcome import Outcome
from fedcwan.server.partners import Absence, Partners
from fedcwan.server.training import SharedNetworks, spread_over_classes


def run_study(
    target: SiteData, study: Study, partners: Partners, seed: int, progress: Progress, device: str
) -> Outcome:
    preparation, projected = fit_reduced(target)
    rows, labels = preparation.normalise(projected), class_indices(target, study)
    known = one_hot(labels, len(study.classes))
    soft = softmax(10 * rows @ (known.T @ rows / np.maximum(known.sum(axis=0), 1)[:, None]).T)
    networks = SharedNetworks(rows.shape[1], len(study.classes), np.random.default_rng(seed), device)
    networks.train(rows, labels, soft)
    absent, sent, replies = {}, dict.fromkeys(partners.names, 0), {}
    for number in range(study.rounds + 1):
        request = networks.request() if number else SummaryRequest()
        replies = {}
        asked = {name: request for name in partners.names if name not in absent}
        for name, answer in partners.exchange(number, asked).items():
            if isinstance(answer, Absence):
                absent[name] = answer.reason
            else:
                replies[name] = answer.reply
                sent[name] += answer.size
        if number:
            networks.train(rows, labels, soft, list(replies.values()), [1.0] * len(replies))
        progress("Training", number + 1, study.rounds + 1)
    embeddings, logits = networks.embed(rows)
    parts = (
        soft.T @ embeddings / soft.sum(axis=0)[:, None],
        *spread_over_classes(list(replies.values()), soft.mean(0)),
    )
    weights = conditional_weights(divergences(*map(torch.as_tensor, parts))).tolist()
    sources = [
        SourceAudit(
            name=name,
            status=status_of(w / max(weights)),
            reason="It took part.",
            weight=w / max(weights),
            conditional_weight=w,
            bytes_sent=sent[name],
        )
        for name, w in zip(replies, weights, strict=True)
    ] + [
        SourceAudit(name=n, status="absent", reason=r, weight=0, conditional_weight=0)
        for n, r in absent.items()
    ]
    audit = Audit(
        method="federated",
        rounds=study.rounds,
        classes=study.classes,
        target=TargetSummary.of(target, preparation.kind),
        sources=tuple(sources),
        benefit=Benefit(verdict="cannot tell", reason="No evidence was weighed."),
        provenance=Provenance.of(seed, asdict(DEFAULTS)),
    )
    first, second = networks.transformer
    layers = (
        Layer(*first.arrays(), "leaky"),
        Layer(*second.arrays(), "leaky_unit"),
        Layer(*networks.classifier.arrays(), "linear"),
    )
    return Outcome(
        softmax(logits.astype(np.float64)), Model(target.layout, study.classes, preparation, layers), audit
    )


def send_verdicts(partners: Partners, audit: Audit) -> None:
    verdicts = {
        source.name: Verdict(
            weight=source.weight,
            reason=ReasonCode[source.flags[0].upper()] if source.flags else ReasonCode.SOUND,
        )
        for source in audit.sources
        if source.status != "absent"
    }
    partners.exchange(audit.rounds + 1, verdicts)
