"""Every default of the `federated` method. None depends on which data set is used."""

from dataclasses import dataclass

# The slope of the leaky rectifier, as in the paper.
LEAK = 0.2


@dataclass(frozen=True)
class Defaults:
    # Disclosure
    min_rows: int = 5
    # Preparation
    components: int = 256
    source_components: int = 64
    source_rows: int = 40_000
    # Networks
    hidden_width: int = 128
    embedding_width: int = 64
    discriminator_width: int = 32
    # Training
    rounds: int = 2
    teacher_strength: float = 1.0
    stand_in_points: int = 8
    batch_rows: int = 512
    source_steps: int = 15
    server_steps: int = 20
    learning_rate: float = 0.01
    adversarial_strength: float = 0.03
    weight_penalty: float = 0.004


DEFAULTS = Defaults()
