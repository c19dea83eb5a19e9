"""One round at a source: the paper's source terms, against the server's frozen networks."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fedcwan.common.arrays import Floats, Ints, class_sums, row_blocks, sample_by_class
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.losses import TARGET_CODE, code_errors, tie, weight_penalty
from fedcwan.common.messages import TrainRequest
from fedcwan.common.networks import Adam, Dense, Discriminator, Transformer, generator_from, one_thread

# Its weight and its bias.
FirstLayer = tuple[Floats, ...]


@one_thread()
def train_round(
    rows: Floats,
    labels: Ints,
    classes: Ints,
    first_layer: FirstLayer | None,
    request: TrainRequest,
    rng: np.random.Generator,
    device: str,
) -> tuple[Floats, Floats, FirstLayer]:
    """Returns each class's mean embedding and spread, and the layer.

    `labels` are indices into `classes`, which are indices into the study's.
    """
    if first_layer is None:
        first = Dense.drawn(rows.shape[1], DEFAULTS.hidden_width, generator_from(rng), device)
    else:
        first = Dense.of(*first_layer, trainable=True, device=device)
    shared = Dense.of(request.second_weight, request.second_bias, device=device)
    second = Dense.of(request.second_weight, request.second_bias, trainable=True, device=device)
    classifier = Dense.of(request.classifier_weight, request.classifier_bias, device=device)
    discriminator = Discriminator(
        Dense.of(request.judge_hidden_weight, request.judge_hidden_bias, device=device),
        Dense.of(request.judge_output_weight, request.judge_output_bias, device=device),
    )
    transformer = Transformer(first, second)
    batch = sample_by_class(labels, max(DEFAULTS.batch_rows // (2 * len(classes)), 8), rng)
    batch_rows = torch.as_tensor(rows[batch], device=device)
    batch_classes = torch.as_tensor(classes[labels[batch]].astype(np.int64), device=device)
    optimiser = Adam(transformer, DEFAULTS.learning_rate)
    for _ in range(request.steps):
        embeddings = transformer(batch_rows)
        optimiser.descend(
            cross_entropy(classifier(embeddings), batch_classes)
            + DEFAULTS.adversarial_strength * code_errors(discriminator(embeddings), TARGET_CODE).mean()
            + tie(second, shared)
            + weight_penalty(transformer, DEFAULTS.weight_penalty)
        )
    sums, squares = np.zeros((2, len(classes), DEFAULTS.embedding_width))
    for block in row_blocks(rows):
        with torch.no_grad():
            embedded = transformer(torch.as_tensor(rows[block], device=device)).cpu().numpy()
        sums += class_sums(embedded, labels[block], len(classes))
        squares += class_sums(np.square(embedded), labels[block], len(classes))
    counts = np.bincount(labels)[:, None]
    means = (sums / counts).astype(np.float32)
    variances = (squares / counts - np.square(sums / counts)).mean(axis=1).clip(0).astype(np.float32)
    return means.clip(-1, 1), np.sqrt(variances), first.arrays()
