"""Every default of the `federated` method. None depends on which data set is used."""

from dataclasses import asdict, dataclass

# The slope of the leaky rectifier, as in the paper.
LEAK = 0.2


@dataclass(frozen=True)
class PropagationWeights:
    """How the teacher weighs its witnesses; docs/method.md says how they were fitted.

    A name that ends in "fading" or "growth" is a power of the number of labels a class.
    """

    # The space of a second graph, if the power is not 0
    link_power: float
    link_whitening: float
    # The space of the kernel regression
    smoothing: float
    shared_power: float
    whitening: float
    curvature: float
    ridge: float
    # The labels, and the hint of class sizes that they give
    label_growth: float
    size_growth: float
    count_discount: float
    missing_class_power: float
    # The partners' class geometry and shared columns
    geometry: float
    geometry_fading: float
    prior_scale: float
    prior_damping: float
    prior_fading: float
    size_damping: float
    # The first soft labels
    heat_power: float
    first_labels: float
    first_prior: float
    first_sizes: float
    # Each pass
    labels: float
    prior: float
    neighbours: float
    evening: float
    unevenness: float
    unevenness_scale: float
    # Each pass, shrinking by `decay` from one to the next
    decay: float
    refit: float
    refit_ridge: float
    mass_power: float
    sizes: float
    sharpness: float


def _weights(kind: int) -> PropagationWeights:
    return PropagationWeights(**{name: pair[kind] for name, pair in _PROPAGATION.items()})


# For a table, and for counts or deep features.
_PROPAGATION = {
    "link_power": (0.0, 1.0),
    "link_whitening": (0.0, 150.0),
    "smoothing": (0.85, 0.85),
    "shared_power": (1.1, 1.5),
    "whitening": (2.0, 40.0),
    "curvature": (8.5, 0.55),
    "ridge": (0.6, 0.12),
    "label_growth": (0.45, 0.3),
    "size_growth": (0.3, 0.2),
    "count_discount": (0.35, 0.1),
    "missing_class_power": (0.6, 1.75),
    "geometry": (2.7, 10.0),
    "geometry_fading": (2.4, 0.6),
    "prior_scale": (1.6, 1.8),
    "prior_damping": (2.0, 0.65),
    "prior_fading": (0.7, 0.65),
    "size_damping": (0.7, 1.4),
    "heat_power": (0.7, 0.2),
    "first_labels": (2.0, 1.25),
    "first_prior": (10.0, 2.4),
    "first_sizes": (3.7, 2.3),
    "labels": (0.25, 0.42),
    "prior": (2.1, 0.55),
    "neighbours": (5.5, 2.8),
    "evening": (0.63, 0.95),
    "unevenness": (1.4, 1.8),
    "unevenness_scale": (2.6, 4.3),
    "decay": (0.5, 0.3),
    "refit": (2.1, 4.75),
    "refit_ridge": (1000.0, 0.67),
    "mass_power": (1.8, 0.5),
    "sizes": (1.9, 1.85),
    "sharpness": (3.0, 4.7),
}


@dataclass(frozen=True)
class Defaults:
    # Disclosure
    min_rows: int = 5
    # Preparation
    feature_power: float = 0.375
    components: int = 256
    source_components: int = 64
    # Larger sites work on samples of these sizes
    source_rows: int = 40_000
    target_rows: int = 10_000
    expert_rows: int = 100_000
    # Teacher
    table_propagation: PropagationWeights = _weights(0)  # noqa: RUF009
    feature_propagation: PropagationWeights = _weights(1)  # noqa: RUF009
    # Networks
    hidden_width: int = 128
    embedding_width: int = 64
    discriminator_width: int = 32
    # Training
    rounds: int = 2
    source_steps: int = 12
    server_steps: int = 15
    batch_rows: int = 512
    stand_in_points: int = 8
    learning_rate: float = 0.01
    adversarial_strength: float = 0.03
    weight_penalty: float = 0.004
    teacher_strength: float = 3.0
    # The result
    network_share: float = 0.2

    def scalars(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if not isinstance(value, dict)}


DEFAULTS = Defaults()
