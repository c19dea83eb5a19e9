"""Runs a training step many times, as fast as the device allows."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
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

    run = _on_gpu(advance, number.device) if number.is_cuda else _on_cpu(advance)
    with run as take_step:
        for done in range(steps):
            take_step(done)
            progress(stage, done + 1, steps)


@contextmanager
def _on_cpu(advance: Callable[[], None]) -> Iterator[Callable[[int], None]]:
    # Decaying weights become denormal numbers, on which a CPU is slow. Flushing them to zero is a setting
    # of one thread and of the workers that it starts, so a thread of our own leaves the caller's untouched.
    with ThreadPoolExecutor(1, initializer=torch.set_flush_denormal, initargs=(True,)) as trainer:
        yield lambda _: trainer.submit(advance).result()


@contextmanager
def _on_gpu(advance: Callable[[], None], device: torch.device) -> Iterator[Callable[[int], None]]:
    stream, graph = _recording_stream(device), torch.cuda.CUDAGraph()

    def take_step(done: int) -> None:
        if done == WARM_UP:
            with torch.cuda.graph(graph, stream=stream):
                advance()
        (advance if done < WARM_UP else graph.replay)()

    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This instance was constructed with capturable")
        yield take_step
    stream.synchronize()


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Each new stream would keep a workspace of its own."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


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
