"""Where work runs: in this process, in worker processes, or on a cluster."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from pipeline.engine.child import Child
from pipeline.engine.job import Job, Outcome, build
from pipeline.engine.resources import SideBySide, limit_threads, thread_budget
from pipeline.errors import UserError

T = TypeVar("T")


class Executor(Protocol):
    """Builds up to `slots` jobs at once, each with `threads` threads. Callers submit no more than that."""

    threads: int

    @property
    def slots(self) -> int: ...

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]: ...

    def close(self) -> None:
        """Abandon whatever is still running."""


class Workers(Executor, Protocol):
    """An executor whose work runs in other processes, so that one call can crash or be stopped alone."""

    def call(self, function: Callable[..., T], *arguments: object) -> Future[T]: ...

    def stop(self, future: Future[Any]) -> None: ...


class Inline:
    """One job at a time in this process, with the whole thread budget."""

    def __init__(self, threads: int) -> None:
        self.slots, self.threads = 1, threads
        limit_threads(threads)

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(build(job, progress))
        return future

    def close(self) -> None:
        pass


class Threads(Inline):
    """As `Inline`, but tasks that name their `libraries` run side by side, each with a share of the budget."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._beside = SideBySide(threads)
        self.slots = self._beside.slots

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]:
        if job.task.libraries and self.slots > 1:
            return self._beside.submit(job.task.libraries, partial(build, replace(job, threads=self._beside.threads)))
        self._beside.finish()
        return super().submit(job, progress)

    def close(self) -> None:
        self._beside.close()


class Processes:
    """Worker processes on this machine, which share out the thread budget."""

    def __init__(self, workers: int, budget: int) -> None:
        self.slots, self.threads = workers, max(1, budget // workers)
        self._waiters = ThreadPoolExecutor(workers)
        self._latest: dict[Child, Future[Any]] = {}

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]:
        return self.call(build, job)

    def call(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        idle = (child for child, future in self._latest.items() if future.done() and child.alive)
        child = next(idle, None) or Child(self.threads)
        self._latest[child] = future = self._waiters.submit(child.call, function, *arguments)
        return future

    def stop(self, future: Future[Any]) -> None:
        for child, latest in self._latest.items():
            if latest is future:
                child.kill()

    def close(self) -> None:
        for child in self._latest:
            child.kill()
        self._waiters.shutdown()


def open_workers(threads: int | None, workers: int, scheduler: str | None) -> Workers:
    if scheduler is None:
        return Processes(workers, thread_budget(threads))
    try:
        from pipeline.engine.cluster import Cluster
    except ModuleNotFoundError:
        raise UserError("--scheduler needs Dask. Install it with: pip install '.[cluster]'") from None
    return Cluster(scheduler, threads)


def open_executor(threads: int | None, workers: int, scheduler: str | None) -> Executor:
    if workers == 1 and scheduler is None:
        return Threads(thread_budget(threads))
    return open_workers(threads, workers, scheduler)
