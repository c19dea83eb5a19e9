"""Times a command in a process of its own."""

import subprocess
import sys

from fedcwan.common.errors import StudyError

_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds from start to end, and peak memory in GB. Needs Linux."""
    # A child's peak starts at its parent's, so a small process stands between this one and the command.
    command = [sys.executable, "-c", _STOPWATCH, sys.executable, "-m", "fedcwan", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise StudyError(f"fedcwan {arguments[0]} failed: {done.stderr[-500:]}")
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds, kilobytes * 1024 / 1e9
