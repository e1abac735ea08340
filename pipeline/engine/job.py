"""Building one artifact, in whichever process an executor chooses."""

import gc
import importlib
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pipeline.engine.hashing import file_digest, stamp
from pipeline.engine.resources import peak_memory
from pipeline.engine.store import Artifact, Store
from pipeline.engine.task import Context, Task
from pipeline.errors import UserError

# Garbage is seldom looked for, so a task of this size could leave its arrays behind for the next.
_LARGE_MB = 1500


@dataclass(frozen=True)
class Job:
    """A task with its key and its inputs' places. `reads` has the digest that the key assumes for each user's file."""

    task: Task
    key: str
    code: Mapping[str, str]
    store: Store
    inputs: Mapping[str, Path]
    reads: Mapping[str, str | None]
    stamps: Mapping[str, list[int]]
    threads: int
    force: bool
    timings: Mapping[str, float]


@dataclass(frozen=True)
class Outcome:
    """`ran` is false when the artifact came from the cache."""

    task: Task
    artifact: Artifact
    ran: bool


def build(job: Job, progress: Callable[[int, int], None] = lambda done, total: None) -> Outcome:
    """Build the job's artifact, unless another process does so first."""
    task, store = job.task, job.store
    with store.locked(job.key, f"building '{task.name}'"):
        if not job.force and (artifact := store.find(job.key)):
            return Outcome(task, artifact, ran=False)
        with store.drafting(job.key) as draft, _explained(job):
            context = Context(
                task.params, job.inputs, task.files, task.sources, draft, job.threads, progress, job.timings
            )
            module, _, function = task.function.partition(":")
            started = time.perf_counter()
            with peak_memory() as peak:
                getattr(importlib.import_module(module), function)(context)
            seconds = time.perf_counter() - started
            if peak.mb > _LARGE_MB:
                gc.collect()
            _check_unchanged(job)
            return Outcome(task, store.commit(job.key, draft, task.name, seconds, peak.mb), ran=True)


def _check_unchanged(job: Job) -> None:
    """A file saved while the run was under way would put a new result under the old key."""
    for name, expected in job.reads.items():
        path = Path(name)
        if not path.is_file() or (stamp(path) != job.stamps.get(name) and file_digest(path) != expected):
            raise UserError(f"{path} changed while '{job.task.name}' was using it. Run the command again.")


@contextmanager
def _explained(job: Job) -> Iterator[None]:
    """Word the failures that come from the machine. Each library reports a full disk in its own way."""
    name = job.task.name
    try:
        yield
    except MemoryError:
        raise UserError(f"'{name}' ran out of memory. Use fewer --workers, or lower max_rows.") from None
    except Exception as error:
        if "No space left" in str(error) or shutil.disk_usage(job.store.root).free < 1 << 16:
            raise UserError(
                f"The disk that holds {job.store.root} filled up while building '{name}'. Finished stages are kept. "
                "Free some space, for example with `chalkboost clean`, and run the command again."
            ) from None
        error.add_note(f"While building '{name}'.")
        raise
