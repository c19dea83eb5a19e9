"""Runs trials side by side and saves each one, so that a stopped benchmark resumes."""

import json
import os
import platform
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed

from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.progress import Progress, silent
from fedcwan.simulations.bench.fingerprint import Fingerprints

# A trial's metrics by name. The runner adds "seconds" unless the trial gives its own.
Result = dict[str, Any]
# Each process that uses a GPU keeps its own share of the memory.
GPU_JOBS = 4


def choose_hardware(jobs: int | None, device: str) -> tuple[int, str]:
    from fedcwan.common.devices import choose_device

    device = choose_device(device, gpu_is_faster=True)
    return jobs or (cpu_count() if device == "cpu" else min(cpu_count(), GPU_JOBS)), device


@dataclass(frozen=True)
class Bench:
    """The user's options, as every suite and experiment is given them."""

    data: Path
    out: Path
    # None leaves the number to the suite.
    trials: int | None = None
    tasks: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    jobs: int = 1
    device: str = "cpu"
    progress: Progress = silent

    def wants(self, task: str) -> bool:
        return not self.tasks or any(part in task for part in self.tasks)

    def seeds(self, default: int) -> range:
        return range(self.trials or default)

    def hardware(self) -> str:
        processor = f"{platform.machine()}, {cpu_count()} cores, {self.jobs} at a time"
        if self.device == "cpu":
            return processor
        import torch

        return f"{torch.cuda.get_device_name(self.device)}, {processor}"

    def map(
        self,
        function: Callable[..., Mapping[str, Any]],
        calls: Iterable[Sequence[Any]],
        stage: str = "Trials",
    ) -> list[Result]:
        """`[function(*arguments) for arguments in calls]`, for a function at the top level of its module.

        A saved result is reused only if the arguments, and all code that the function's module imports,
        are unchanged. A trial that fails stops no other, and is reported at the end.
        """
        folder = self.out / "trials"
        folder.mkdir(parents=True, exist_ok=True)
        fingerprints = Fingerprints()
        keyed = [(folder / f"{fingerprints.key(function, arguments)}.json", arguments) for arguments in calls]
        pending = {path: arguments for path, arguments in keyed if not path.exists()}
        # joblib replaces a worker whose memory has grown, and loses no trial by it.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)
        failures = []
        if pending:
            self.progress(stage, 0, len(pending))
            workers = Parallel(
                min(self.jobs, len(pending)), return_as="generator_unordered", batch_size=1, mmap_mode="c"
            )
            work = (delayed(_run_and_save)(function, arguments, path) for path, arguments in pending.items())
            for done, failure in enumerate(workers(work), start=1):
                failures += [failure] if failure else []
                self.progress(stage, done, len(pending))
        if failures:
            log = self.out / "errors.log"
            log.write_text("\n".join(failures), encoding="utf-8")
            raise StudyError(
                f"{len(failures)} of {len(pending)} trials failed, the first with "
                f"{failures[0].splitlines()[-1]!r}. See {log}. The other trials are saved."
            )
        return [json.loads(path.read_bytes()) for path, _ in keyed]


def _run_and_save(function: Callable[..., Mapping[str, Any]], arguments: Sequence[Any], path: Path) -> str:
    """Returns the traceback of a failure, and else nothing."""
    start = time.perf_counter()
    try:
        result = function(*arguments)
    except InputError:
        raise
    except Exception:
        return traceback.format_exc()
    text = json.dumps(
        {"seconds": time.perf_counter() - start, **result}, default=lambda value: value.tolist()
    )
    partial = path.with_suffix(f".{os.getpid()}.part")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
    return ""
