"""The executor for a Dask cluster whose workers see the project folder at the same path.

Each Dask thread hands its work to a child process. That gives the work its own thread budget and today's code, and
lets it crash or be stopped without harm to the worker.
"""

import sys
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, KilledWorker, get_worker
from distributed.comm.addressing import get_address_host
from loky import cpu_count

from pipeline.engine.child import Child, WorkerDied
from pipeline.engine.code import Closures
from pipeline.engine.hashing import Memo
from pipeline.engine.job import Job, Outcome, build
from pipeline.engine.keys import differences
from pipeline.errors import UserError

T = TypeVar("T")

_idle: dict[str, list[Child]] = {}
_idle_lock = threading.Lock()


class Cluster:
    """TLS and time-outs come from Dask's own configuration. `threads`, if given, is for each job."""

    def __init__(self, address: str, threads: int | None) -> None:
        try:
            self._client: Any = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._session = uuid.uuid4().hex
        self._remote: dict[Future[Any], Any] = {}
        if not self._workers():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr, flush=True)
            self._client.wait_for_workers(1)
        self.threads = threads or self._fair_share()

    @property
    def slots(self) -> int:
        return max(1, sum(self._workers().values()))

    def submit(self, job: Job, progress: Callable[[int, int], None]) -> Future[Outcome]:
        return self.call(_build_checked, job)

    def call(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        remote = self._client.submit(_relay, _Call(self._session, self.threads, function, arguments), pure=False)
        future: Future[T] = Future()
        self._remote[future] = remote
        threading.Thread(target=self._deliver, args=(future, remote), daemon=True).start()
        return future

    def stop(self, future: Future[Any]) -> None:
        if remote := self._remote.get(future):
            remote.cancel()

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(_release, self._session, on_error="ignore")
        self._client.close()

    def _deliver(self, future: Future[Any], remote: Any) -> None:
        try:
            error, value = remote.result()
        except KilledWorker:
            error, value = WorkerDied("Every Dask worker that took the work died."), None
        except BaseException as lost:
            error, value = UserError(f"The cluster dropped the work: {lost!r}"), None
        del self._remote[future]
        if error:
            future.set_exception(error)
        else:
            future.set_result(value)

    def _workers(self) -> dict[str, int]:
        """Each worker's address and how many jobs it takes at once."""
        return dict(self._client.nthreads())

    def _fair_share(self) -> int:
        """The threads that each job can have on the most crowded machine."""
        slots: Counter[str] = Counter()
        for worker, count in self._workers().items():
            slots[get_address_host(worker)] += count
        cpus = self._client.run(cpu_count)
        return max(1, min(int(count) // max(1, slots[get_address_host(worker)]) for worker, count in cpus.items()))


class _Call:
    """Opaque to Dask, which would otherwise search the arguments for tasks of its own."""

    def __init__(self, session: str, threads: int, function: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        self.session, self.threads, self.function, self.arguments = session, threads, function, arguments


def _relay(call: _Call) -> tuple[BaseException | None, object]:
    """On a Dask worker: run `call` in a child, which is killed if the client cancels or disappears."""
    worker = get_worker()
    task, child = worker.state.tasks[worker.get_current_task()], _take_child(call)
    with ThreadPoolExecutor(1) as waiter:
        future = waiter.submit(child.call, call.function, *call.arguments)
        while not wait([future], timeout=0.2).done:
            if task.state == "cancelled":
                child.kill()
    with _idle_lock:
        _idle.setdefault(call.session, []).append(child)
    return (error, None) if (error := future.exception()) else (None, future.result())


def _take_child(call: _Call) -> Child:
    for session in _idle.keys() - {call.session}:
        _release(session)
    with _idle_lock:
        children = _idle.get(call.session, [])
        while children:
            if (child := children.pop()).alive:
                return child
    return Child(call.threads)


def _release(session: str) -> None:
    with _idle_lock:
        for child in _idle.pop(session, []):
            child.kill()


@cache
def _closures(cache_folder: Path) -> Closures:
    return Closures(Memo(cache_folder))


def _build_checked(job: Job) -> Outcome:
    """The key was made from the coordinator's code and libraries, so a worker with others must not fill it."""
    if not job.store.root.is_dir():
        raise UserError(f"A worker cannot see {job.store.root}. Every machine needs the project at the same path.")
    for name, theirs, ours in differences(job.code, _closures(job.store.root).of(job.task).parts):
        versions = "" if "." in name else f" ({ours} there, {theirs} here)"
        raise UserError(f"A worker has a different {name}{versions}. Install the same versions on every machine.")
    return build(job)
