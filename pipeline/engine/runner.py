"""Walking the graph: reuse what the cache holds, and hand the rest to an executor."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.engine.child import WorkerDied
from pipeline.engine.executors import Executor
from pipeline.engine.graph import Graph
from pipeline.engine.hashing import Memo, digest, stamp
from pipeline.engine.job import Job, Outcome
from pipeline.engine.keys import Parts, changes, key_parts
from pipeline.engine.progress import Progress
from pipeline.engine.store import Artifact, Lease, Store
from pipeline.engine.task import Task
from pipeline.errors import UserError


@dataclass
class Runner:
    """One pass over `graph`. `start_executor` is called at the first miss, so a full hit starts nothing.

    Past `deadline`, on the monotonic clock, waiting for a worker raises TimeoutError.
    """

    graph: Graph
    lease: Lease
    memo: Memo
    start_executor: Callable[[], Executor]
    progress: Progress = field(default_factory=Progress)
    force: Collection[str] = ()
    deadline: float = math.inf
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    parts: dict[str, Parts] = field(default_factory=dict)
    _executor: Executor | None = None
    _running: dict[Future[Outcome], str] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Outcome]:
        """Yield each task's outcome as it finishes."""
        waiting = dict(self.graph.tasks)
        while waiting or self._running:
            task = self._next_ready(waiting)
            if task is None:
                yield from self._collect()
            elif hit := self._start(waiting.pop(task.name)):
                yield self._finish(hit)

    def run(self) -> dict[str, Outcome]:
        """Every task's outcome, in the graph's order."""
        finished = {outcome.task.name: outcome for outcome in self}
        return {name: finished[name] for name in self.graph.tasks}

    def _next_ready(self, waiting: Mapping[str, Task]) -> Task | None:
        if self._executor and len(self._running) >= self._executor.slots:
            return None
        return next((task for task in waiting.values() if all(name in self.outcomes for name in task.upstream)), None)

    def _start(self, task: Task) -> Outcome | None:
        """The task's outcome if it is cached. Otherwise it is submitted."""
        code, store, force = self.graph.code[task.name], self.lease.store, task.name in self.force
        inputs = {alias: self.outcomes[name].artifact for alias, name in task.inputs.items()}
        stamps = {str(path): stamp(path) for path in filter(Path.is_file, task.files.values())}
        parts = key_parts(task, code, {alias: artifact.digest for alias, artifact in inputs.items()}, self.memo)
        self.parts[task.name], key = parts, digest(parts)
        self.lease.pin(key)
        if not force and (artifact := store.find(key)):
            return Outcome(task, artifact, ran=False)
        if self._executor is None:
            self._executor = self.start_executor()
        reads = {**code.loose, **{str(path): parts["files"][alias] for alias, path in task.files.items()}}
        folders = {alias: artifact.folder for alias, artifact in inputs.items()}
        timings = {name: outcome.artifact.seconds for name, outcome in self.outcomes.items()}
        if time.monotonic() > self.deadline:
            raise TimeoutError
        job = Job(task, key, code.parts, store, folders, reads, stamps, self._executor.threads, force, timings)
        self._running[self._executor.submit(job, self.progress.started(task))] = task.name
        return None

    def _collect(self) -> Iterator[Outcome]:
        timeout = None if math.isinf(self.deadline) else self.deadline - time.monotonic()
        if not (done := wait(self._running, timeout, FIRST_COMPLETED).done):
            raise TimeoutError
        for future in done:
            name = self._running.pop(future)
            try:
                outcome = future.result()
            except WorkerDied as error:
                raise UserError(f"'{name}' was not built. {error} Finished work is kept.") from None
            yield self._finish(outcome)

    def _finish(self, outcome: Outcome) -> Outcome:
        self.outcomes[outcome.task.name] = outcome
        self.progress.finished(outcome)
        return outcome


@dataclass(frozen=True)
class Forecast:
    """What a run would do with a task. It is `certain` unless all hangs on what earlier tasks will produce."""

    artifact: Artifact | None
    reasons: list[str]
    certain: bool = True


def forecast(
    graph: Graph, store: Store, memo: Memo, latest: Mapping[str, Parts], force: Collection[str] = ()
) -> dict[str, Forecast]:
    """Say which tasks would run and why, against the keys of their `latest` runs. This writes nothing."""
    found: dict[str, Forecast] = {}
    for name, task in graph.tasks.items():
        inputs = {alias: found[upstream].artifact for alias, upstream in task.inputs.items()}
        digests = {alias: artifact.digest if artifact else None for alias, artifact in inputs.items()}
        parts = key_parts(task, graph.code[name], digests, memo)
        pending = sorted({graph.tasks[task.inputs[alias]].stage for alias in inputs if not inputs[alias]})
        if name in force:
            found[name] = Forecast(None, ["forced"])
        elif not pending and (artifact := store.find(digest(parts), touch=False)):
            found[name] = Forecast(artifact, [])
        elif name not in latest:
            found[name] = Forecast(None, ["not run before"])
        elif reasons := changes(latest[name], parts):
            found[name] = Forecast(None, reasons)
        elif pending:
            found[name] = Forecast(None, pending, certain=False)
        else:
            found[name] = Forecast(None, ["its cached files are missing or damaged"])
    return found
