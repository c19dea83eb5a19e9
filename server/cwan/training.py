"""The networks that the server owns, trained on the target's rows and the sources' class means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedcwan.common.arrays import Floats, Ints, one_hot
from fedcwan.common.bridge import Bridge
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.losses import (
    SOURCE_CODE,
    TARGET_CODE,
    class_means,
    code_errors,
    conditional_weights,
    divergences,
    tie,
    weight_penalty,
)
from fedcwan.common.messages import TrainRequest
from fedcwan.common.networks import Adam, Dense, Discriminator, Transformer, generator_from, one_thread
from fedcwan.server.cwan.embeddings import Embedded


@dataclass(frozen=True)
class _StandIns:
    """Gaussian points around the sources' class means, in place of their rows."""

    points: Tensor
    classes: Tensor
    # Sources by points; a row averages one source's points.
    averaging: Tensor
    # Sources by classes by embedding.
    means: Tensor
    class_weights: Tensor
    trust: Tensor


class SharedNetworks:
    @one_thread()
    def __init__(
        self, width: int, n_classes: int, shares_columns: bool, rng: np.random.Generator, device: str
    ) -> None:
        generator = generator_from(rng)

        def drawn(inputs: int, outputs: int) -> Dense:
            return Dense.drawn(inputs, outputs, generator, device)

        hidden, embedding = DEFAULTS.hidden_width, DEFAULTS.embedding_width
        self.transformer = Transformer(drawn(width, hidden), drawn(hidden, embedding))
        # The shared columns' part of an embedding has one axis for each class.
        embedding += n_classes * shares_columns
        self.classifier = drawn(embedding, n_classes)
        self.discriminator = Discriminator(
            drawn(embedding, DEFAULTS.discriminator_width), drawn(DEFAULTS.discriminator_width, 2)
        )
        self._optimiser = Adam([*self.transformer, self.classifier], DEFAULTS.learning_rate)
        self._discriminator_optimiser = Adam(self.discriminator, DEFAULTS.learning_rate)
        self._n_classes = n_classes
        self._rng = rng
        self._device = device

    def request(self, bridge: Bridge) -> TrainRequest:
        """A source trains only its own layer's part of the embedding, so it gets the weights on that part."""
        layers = {
            "second": self.transformer.second,
            "classifier": self.classifier,
            "judge_hidden": self.discriminator.hidden,
            "judge_output": self.discriminator.output,
        }
        arrays = {
            f"{name}_{part}": array
            for name, layer in layers.items()
            for part, array in zip(Dense._fields, layer.arrays(), strict=True)
        }
        for name in ("classifier_weight", "judge_hidden_weight"):
            arrays[name] = arrays[name][: DEFAULTS.embedding_width]
        return TrainRequest(steps=DEFAULTS.source_steps, **arrays, **TrainRequest.fields_for(bridge))

    @one_thread()
    def train(
        self,
        rows: Floats,
        shared: Floats | None,
        labels: Ints,
        soft_labels: Floats,
        trusted: Sequence[tuple[Embedded, float]],
    ) -> None:
        """The paper's objective, plus the mean δ and the cross-entropy to the teacher's `soft_labels`.

        `shared` holds the shared columns' part of each row's embedding.
        """
        shares = soft_labels.mean(axis=0)
        # All rows' labels are in the teacher's, so a fresh sample for each call loses little.
        batch = np.sort(self._rng.permutation(len(rows))[: max(DEFAULTS.batch_rows, 10 * self._n_classes)])
        rows, labels, soft_labels = rows[batch], labels[batch], soft_labels[batch]
        inputs, teacher = self._tensor(rows), self._tensor(soft_labels)
        fixed = self._tensor(rows[:, :0] if shared is None else shared[batch])
        known = self._tensor(one_hot(labels, self._n_classes))
        is_unlabelled = 1 - known.sum(dim=1, keepdim=True)
        goals = known / known.sum().clamp_min(1) + DEFAULTS.teacher_strength * teacher / len(rows)
        stand_ins = self._stand_ins(trusted, shares) if trusted else None
        # The sources hold the second layer as it was last sent.
        sent = Dense.of(*self.transformer.second.arrays(), device=self._device)
        for _ in range(DEFAULTS.server_steps):
            embeddings = torch.hstack([self.transformer(inputs), fixed])
            logits = self.classifier(embeddings)
            loss = cross_entropy(logits, goals, reduction="sum")
            loss = loss + weight_penalty([*self.transformer, self.classifier], DEFAULTS.weight_penalty)
            if stand_ins is None:
                self._optimiser.descend(loss)
                continue
            means = class_means(embeddings, known + is_unlabelled * logits.softmax(dim=1))
            gaps = divergences(means, stand_ins.means, stand_ins.class_weights)
            point_weights = (stand_ins.trust * conditional_weights(gaps)) @ stand_ins.averaging
            point_errors = cross_entropy(
                self.classifier(stand_ins.points), stand_ins.classes, reduction="none"
            )
            at_sources, at_target = self.discriminator(stand_ins.points), self.discriminator(embeddings)
            swapped = point_weights @ code_errors(at_sources, TARGET_CODE)
            swapped = swapped + code_errors(at_target, SOURCE_CODE).mean()
            loss = loss + point_weights @ point_errors + DEFAULTS.adversarial_strength * swapped
            loss = loss + (stand_ins.trust * gaps).mean() + tie(self.transformer.second, sent)
            self._optimiser.descend(loss)
            self._discriminator_optimiser.descend(
                point_weights.detach() @ code_errors(at_sources, SOURCE_CODE)
                + code_errors(self.discriminator(embeddings.detach()), TARGET_CODE).mean()
            )

    @one_thread()
    @torch.no_grad()
    def embed(self, rows: Floats) -> Floats:
        return self.transformer(self._tensor(rows)).cpu().numpy()

    def _stand_ins(self, trusted: Sequence[tuple[Embedded, float]], shares: Floats) -> _StandIns:
        replies, trust = zip(*trusted, strict=True)
        # Fewer points for each when there are many, so that a step's cost stays bounded.
        reported = sum(len(reply.classes) for reply in replies)
        copies = int(np.clip(DEFAULTS.batch_rows // reported, 1, DEFAULTS.stand_in_points))
        owners = np.repeat(np.arange(len(replies)), [copies * len(reply.classes) for reply in replies])
        classes, centres, spreads = (
            np.concatenate([getattr(reply, field) for reply in replies]).repeat(copies, axis=0)
            for field in ("classes", "means", "spreads")
        )
        points = centres + spreads[:, None] * self._rng.standard_normal(centres.shape)
        for part in np.split(points, [DEFAULTS.embedding_width], axis=1):
            part /= np.maximum(np.linalg.norm(part, axis=1, keepdims=True), 1)
        members = one_hot(owners, len(replies)).T
        means, class_weights = spread_over_classes(replies, shares)
        return _StandIns(
            self._tensor(points),
            torch.as_tensor(classes.astype(np.int64), device=self._device),
            self._tensor(members / members.sum(axis=1, keepdims=True)),
            self._tensor(means),
            self._tensor(class_weights),
            self._tensor(np.asarray(trust)),
        )

    def _tensor(self, array: Floats) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._device)


def spread_over_classes(replies: Sequence[Embedded], shares: Floats) -> tuple[Floats, Floats]:
    """Each source's means by study class, and δ's class weights: the target's shares of its classes."""
    means = np.zeros((len(replies), len(shares), replies[0].means.shape[1]))
    weights = np.zeros((len(replies), len(shares)))
    for index, reply in enumerate(replies):
        means[index, reply.classes] = reply.means
        weights[index, reply.classes] = shares[reply.classes] + 1e-9
    return means, weights / weights.sum(axis=1, keepdims=True)
