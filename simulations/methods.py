"""The methods that `simulate` and the estimator offer."""

from importlib import import_module

from fedcwan.common.errors import InputError
from fedcwan.common.progress import Progress, silent
from fedcwan.server.outcome import Outcome
from fedcwan.simulations.problem import Problem

_MODULES = {"federated": "federated", "cwan": "pooled.cwan", "wamda": "pooled.wamda"}


def run_method(
    method: str, problem: Problem, *, seed: int = 0, progress: Progress = silent, device: str = "cpu"
) -> Outcome:
    if method not in _MODULES:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(_MODULES)}.")
    from fedcwan.common.devices import choose_device

    run = getattr(import_module(f"fedcwan.simulations.{_MODULES[method]}"), f"run_{method}")
    # The federated networks are so small that a GPU's overhead outweighs its speed.
    device = choose_device(device, gpu_is_faster=method != "federated")
    outcome: Outcome = run(problem, seed=seed, progress=progress, device=device)
    return outcome
