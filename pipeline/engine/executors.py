"""Where jobs run: in this process, in worker processes, or on a cluster."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from typing import Any, Protocol

from pipeline.engine.job import Job, Outcome, build
from pipeline.engine.resources import limit_threads, thread_budget, thread_environment
from pipeline.errors import UserError


class Executor(Protocol):
    """Runs up to `slots` jobs at once, each with `threads` threads."""

    slots: int
    threads: int

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]: ...

    def result(self, future: Future[Outcome], name: str) -> Outcome:
        """The outcome of a finished job, with the loss of its worker worded for the user."""

    def close(self) -> None: ...


class Inline:
    """One job at a time in this process, with the whole thread budget."""

    def __init__(self, threads: int) -> None:
        self.slots, self.threads = 1, threads
        limit_threads(threads)

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(build(job, progress))
        return future

    def result(self, future: Future[Outcome], name: str) -> Outcome:
        return future.result()

    def close(self) -> None:
        pass


class Processes:
    """Worker processes on this machine, which share out the thread budget."""

    def __init__(self, workers: int, budget: int) -> None:
        self.slots, self.threads = workers, max(1, budget // workers)
        self._pool = process_pool(workers, self.threads)

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]:
        future: Future[Outcome] = self._pool.submit(build, job)
        return future

    def result(self, future: Future[Outcome], name: str) -> Outcome:
        try:
            return future.result()
        except BrokenExecutor:
            raise UserError(
                f"A worker process died while '{name}' was being built, most often for lack of memory. "
                "Finished work is kept. Run the command again with fewer --workers."
            ) from None

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


def process_pool(workers: int, threads: int) -> Any:
    """Fresh processes that load every library with `threads` threads, and that end when this process does."""
    from loky import ProcessPoolExecutor

    environment = thread_environment(threads)
    return ProcessPoolExecutor(workers, env=environment, initializer=_follow_parent, initargs=(os.getpid(),))


def _follow_parent(pid: int) -> None:
    """A worker that outlived a killed run would hold its locks and its memory for ever."""
    import psutil

    parent = psutil.Process(pid)

    def follow() -> None:
        try:
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        finally:
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def open_executor(threads: int | None, workers: int = 1, scheduler: str | None = None) -> Executor:
    if scheduler:
        from pipeline.engine.cluster import Cluster

        return Cluster(scheduler, threads)
    budget = thread_budget(threads)
    return Inline(budget) if workers == 1 else Processes(workers, budget)
