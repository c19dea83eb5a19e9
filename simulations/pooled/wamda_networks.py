"""WAMDA's networks, as its supplement gives them, without the backbone."""

from torch import nn

from fedcwan.common.arrays import Floats

HIDDEN = 1024
COMMON = 256


def _stack(inputs: int, *layers: tuple[int, str]) -> nn.Sequential:
    """Each layer is its width and what follows it: "elu", "bn elu" or nothing."""
    modules: list[nn.Module] = []
    for outputs, after in layers:
        modules.append(nn.Linear(inputs, outputs))
        modules += [nn.BatchNorm1d(outputs)] if "bn" in after else []
        modules += [nn.ELU()] if "elu" in after else []
        inputs = outputs
    return nn.Sequential(*modules)


class SourceNetworks(nn.Module):
    def __init__(self, inputs: int, features: int, n_classes: int) -> None:
        super().__init__()
        self.extractor = _stack(
            inputs, (HIDDEN, "elu"), (HIDDEN, "bn elu"), (features, "elu"), (features, "bn elu")
        )
        self.classifier = _stack(features, (n_classes, ""))
        self.discriminator = _stack(features, (features // 2, "elu"), (2, ""))
        self.encoder = _stack(features, *[(HIDDEN, "bn elu")] * 2, *[(COMMON, "bn elu")] * 2)


class TargetNetworks(nn.Module):
    def __init__(self, inputs: int, n_classes: int) -> None:
        super().__init__()
        self.encoder = _stack(inputs, (HIDDEN, "elu"), (HIDDEN, "bn elu"), *[(COMMON, "bn elu")] * 2)
        self.classifier = _stack(COMMON, (COMMON, "elu"), (n_classes, ""))

    def folded(self) -> list[tuple[Floats, Floats]]:
        """Weights, inputs by outputs, and biases, with batch norm folded in. ELU follows all but the last."""
        layers: list[nn.Linear] = []
        self.eval()
        for module in (*self.encoder, *self.classifier):
            if isinstance(module, nn.Linear):
                layers.append(module)
            elif isinstance(module, nn.BatchNorm1d):
                layers[-1] = nn.utils.fusion.fuse_linear_bn_eval(layers[-1], module)
        return [(layer.weight.T.numpy(force=True), layer.bias.numpy(force=True)) for layer in layers]
