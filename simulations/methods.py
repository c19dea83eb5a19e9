"""The methods that `simulate` and the estimator offer."""

from importlib import import_module

from fedcwan.common.errors import InputError
from fedcwan.common.progress import Progress, silent
from fedcwan.server.outcome import Outcome
from fedcwan.simulations.problem import Problem

# Each is imported only when it is used.
_RUNNERS = {
    "federated": ("federated", "run_federated"),
    "cwan": ("pooled.cwan", "run_cwan"),
    "wamda": ("pooled.wamda", "run_wamda"),
    "wamda-domainnet": ("pooled.wamda", "run_wamda_domainnet"),
}


def run_method(
    method: str, problem: Problem, *, seed: int = 0, progress: Progress = silent, device: str = "cpu"
) -> Outcome:
    if method not in _RUNNERS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(_RUNNERS)}.")
    from fedcwan.common.devices import choose_device

    module, function = _RUNNERS[method]
    run = getattr(import_module(f"fedcwan.simulations.{module}"), function)
    # The federated networks are so small that a GPU's overhead outweighs its speed.
    device = choose_device(device, gpu_is_faster=method != "federated")
    outcome: Outcome = run(problem, seed=seed, progress=progress, device=device)
    return outcome
