"""Every default of the `federated` method. None depends on which data set is used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Defaults:
    # Disclosure
    min_rows: int = 5
    # Preparation
    components: int = 256
    # Networks
    hidden_width: int = 128
    embedding_width: int = 64
    discriminator_width: int = 32
    # Training
    rounds: int = 2
    source_steps: int = 15
    server_steps: int = 20
    learning_rate: float = 0.01
    adversarial_strength: float = 0.03
    weight_penalty: float = 0.004


DEFAULTS = Defaults()
