"""The methods that `simulate` and the estimator offer."""

from collections.abc import Callable
from dataclasses import replace

from fedcwan.common.data.rare_traits import without_rare_traits
from fedcwan.common.devices import choose_device
from fedcwan.common.errors import InputError
from fedcwan.common.progress import Progress, silent
from fedcwan.server.outcome import Outcome
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.pooled.cwan import run_cwan
from fedcwan.simulations.pooled.wamda import run_wamda, run_wamda_domainnet
from fedcwan.simulations.problem import Problem

_METHODS: dict[str, Callable[..., Outcome]] = {
    "federated": run_federated,
    "cwan": run_cwan,
    "wamda": run_wamda,
    "wamda-domainnet": run_wamda_domainnet,
}


def run_method(
    method: str, problem: Problem, *, seed: int = 0, progress: Progress = silent, device: str = "cpu"
) -> Outcome:
    if method not in _METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(_METHODS)}.")
    if problem.class_shares is not None and method != "federated":
        raise InputError(f"The {method} method takes no class shares. Leave them out, or use federated.")
    if problem.epsilon is not None and method != "federated":
        raise InputError(f"The {method} method pools the rows, so it takes no epsilon. Leave it out.")
    if method != "federated":
        # The federated server does this itself.
        problem = replace(problem, target=without_rare_traits(problem.target))
    # The federated networks are so small that a GPU's overhead outweighs its speed.
    device = choose_device(device, gpu_is_faster=method != "federated")
    return _METHODS[method](problem, seed=seed, progress=progress, device=device)
