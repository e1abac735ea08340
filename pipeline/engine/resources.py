"""One thread budget for every library, and the memory that a task takes."""

import atexit
import gc
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pipeline.errors import UserError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# These pools are sized once and for all, so they are left alone in a process that belongs to another program.
_LASTING_VARIABLES = ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS")
# An idle thread spins for milliseconds by default. On a busy machine that starves the very thread that it waits for.
_BRIEF_SPINS = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "1", "OPENBLAS_THREAD_TIMEOUT": "16"}
# Each learner holds its own copy of the features.
_MOST_SIDE_BY_SIDE = 4
T = TypeVar("T")
_INHERITED = os.environ.get("OMP_NUM_THREADS", "")


@dataclass
class _Process:
    owned: bool = False
    used_by: int | None = None
    borrowers: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    environment: dict[str, str | None] = field(default_factory=dict)
    pools: dict[str, int] = field(default_factory=dict)


_process = _Process()


def own_process() -> None:
    """Say that this process is the command line's, so that nothing need be left as it was found.

    Libraries make a great many objects as they load, none of them garbage. Looking among those again and again, and
    once more at exit, would take a quarter of a small run.
    """
    _process.owned = True
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.update({name: os.environ.get(name, value) for name, value in _BRIEF_SPINS.items()})
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def refuse_forked() -> None:
    """Call this before using polars. A fork copies its thread pool but not the threads, so the child would hang."""
    _process.used_by = _process.used_by or os.getpid()
    if _process.used_by != os.getpid():
        raise UserError(
            "This process was forked from one that had already used chalkboost, and would hang. Load the model in "
            "each worker after the fork (with gunicorn, leave out --preload), use threads, or start the workers "
            "with multiprocessing.get_context('spawn')."
        )


def thread_budget(asked: int | None) -> int:
    """`asked`, or else the CPUs that affinity, the container's quota and an inherited OMP_NUM_THREADS allow."""
    if asked:
        return asked
    from loky import cpu_count

    cpus = int(cpu_count())
    return min(cpus, int(_INHERITED) or cpus) if _INHERITED.isdigit() else cpus


def thread_environment(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES + _LASTING_VARIABLES, str(threads))


def limit_threads(threads: int) -> None:
    """Hold this process to `threads`. polars and numba size their pools once, so call this before they load."""
    lasting = _LASTING_VARIABLES if _process.owned and "numba" not in sys.modules else ()
    environment = dict.fromkeys(_THREAD_VARIABLES + lasting, str(threads))
    if any(os.environ.get(name) != value for name, value in environment.items()):
        os.environ.update(environment)
        for pool in _pools():
            pool.set_num_threads(threads)


@contextmanager
def borrowed_threads(threads: int | None = None) -> Iterator[None]:
    """Hold the process to `threads` if given. However the block limits them, the last to leave puts all back."""
    with _process.lock:
        if not _process.borrowers and not _process.owned:
            _process.environment = {name: os.environ.get(name) for name in _THREAD_VARIABLES}
            _process.pools = {pool.filepath: pool.num_threads for pool in _pools()}
        _process.borrowers += 1
    try:
        if threads:
            limit_threads(threads)
        yield
    finally:
        with _process.lock:
            _process.borrowers -= 1
            if not _process.borrowers and not _process.owned:
                _give_back()


def _give_back() -> None:
    if all(os.environ.get(name) == value for name, value in _process.environment.items()):
        return
    for name, value in _process.environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for pool in _pools():
        pool.set_num_threads(_process.pools.get(pool.filepath) or thread_budget(None))


def _pools() -> list[Any]:
    """The BLAS and OpenMP libraries that have been loaded."""
    if "numpy" not in sys.modules:
        return []
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().lib_controllers)


class SideBySide:
    """Threads that share out a budget. Two boosters make better use of two threads than one does."""

    def __init__(self, budget: int) -> None:
        self.slots = min(budget, _MOST_SIDE_BY_SIDE)
        self.threads = budget // self.slots
        self._pool, self._started, self._limits = ThreadPoolExecutor(self.slots), list[Future[Any]](), ExitStack()

    def submit(self, libraries: Iterable[str], function: Callable[[], T]) -> Future[T]:
        from threadpoolctl import threadpool_limits

        for name in libraries:
            importlib.import_module(name)
        if not self._started:
            self._limits.enter_context(threadpool_limits(self.threads, "blas"))
        self._started.append(future := self._pool.submit(function))
        return future

    def finish(self) -> None:
        """Wait for all that was submitted, and give the budget back."""
        wait(self._started)
        self._started.clear()
        self._limits.close()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._limits.close()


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
