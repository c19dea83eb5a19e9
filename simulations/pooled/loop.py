"""Runs a training step many times, as fast as the device allows."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from fedcwan.common.networks import Dense
from fedcwan.common.progress import Progress, silent

# Steps taken one kernel at a time before a GPU records the step.
WARM_UP = 3


def repeat(
    step: Callable[[Tensor], None], steps: int, device: str, progress: Progress = silent, stage: str = ""
) -> None:
    """Call `step` with its number, from 0, as a one-element tensor on the device.

    A GPU records the step once and replays it, so after its first calls `step` may depend on no Python
    value that changes, and may copy nothing to or from the host.
    """
    number = torch.zeros(1, dtype=torch.long, device=device)

    def advance() -> None:
        step(number)
        number.add_(1)

    if number.is_cuda:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(number.device)  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream(number.device))
        with torch.cuda.stream(stream):
            for done in range(steps):
                if done == WARM_UP:
                    with torch.cuda.graph(graph, stream=stream):
                        advance()
                (advance if done < WARM_UP else graph.replay)()
                progress(stage, done + 1, steps)
        stream.synchronize()
        return

    # Decaying weights become denormal numbers, on which a CPU is slow. Flushing them to zero is a setting
    # of one thread and of the workers that it starts, so a thread of our own leaves the caller's untouched.
    with ThreadPoolExecutor(1, initializer=torch.set_flush_denormal, initargs=(True,)) as trainer:
        for done in range(steps):
            trainer.submit(advance).result()
            progress(stage, done + 1, steps)


def adam(layers: Iterable[Dense], rate: float, penalty: float = 0.0) -> torch.optim.Adam:
    """Adds the gradient of penalty / 2 * ||weight||² within the fused update, which saves time."""
    weights, biases = zip(*layers, strict=True)
    groups: list[dict[str, Any]] = [{"params": weights, "weight_decay": penalty}, {"params": biases}]
    return torch.optim.Adam(groups, lr=rate, fused=True, capturable=weights[0].is_cuda)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One step on the optimiser's own parameters. All others are held fixed."""
    optimiser.zero_grad()
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    torch.autograd.backward(loss, inputs=parameters)
    optimiser.step()
