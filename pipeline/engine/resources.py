"""One thread budget for every library, and the memory that a task takes."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "NUMBA_NUM_THREADS",
)
_INHERITED = os.environ.get("OMP_NUM_THREADS", "")


def thread_budget(asked: int | None) -> int:
    """`asked`, or else the CPUs that affinity, the container's quota and an inherited OMP_NUM_THREADS allow."""
    if asked:
        return asked
    from loky import cpu_count

    cpus = int(cpu_count())
    return min(cpus, int(_INHERITED) or cpus) if _INHERITED.isdigit() else cpus


def thread_environment(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def limit_threads(threads: int) -> None:
    """Hold this process to `threads`. polars and numba size their pools once, so call this before they load."""
    environment = thread_environment(threads)
    if "numba" in sys.modules:
        del environment["NUMBA_NUM_THREADS"]  # numba raises if this changes under it
    if all(os.environ.get(name) == value for name, value in environment.items()):
        return
    os.environ.update(environment)
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(threads)


@dataclass
class Peak:
    mb: float = 0.0


@contextmanager
def peak_memory() -> Iterator[Peak]:
    """Follow this process's resident memory while the block runs."""
    import psutil

    peak, process, done, record = Peak(), psutil.Process(), threading.Event(), _high_water_mb()

    def sample() -> None:
        peak.mb = max(peak.mb, process.memory_info().rss / 1e6)

    def follow() -> None:
        while not done.wait(0.05):
            sample()

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
        sample()
        # Samples miss short spikes, but the system's own mark is exact whenever the block has raised it.
        if (mark := _high_water_mb()) > record:
            peak.mb = max(peak.mb, mark)


def _high_water_mb() -> float:
    if sys.platform == "win32":
        return 0.0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
