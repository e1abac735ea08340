"""The artifact store: one folder for each key, shared safely between processes and machines."""

import os
import shutil
import socket
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pipeline.engine.hashing import digest, file_digest, recall, stamp
from pipeline.files import write_json

MANIFEST = "manifest.json"
SCRATCH = "scratch"


@dataclass(frozen=True)
class Artifact:
    """A finished task's folder. `digest` covers its content, and `files` gives the digest of each file in it."""

    key: str
    folder: Path
    digest: str
    files: dict[str, str]
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Store:
    """An entry is `artifacts/KEY/DIGEST/`. It counts once the manifest beside it exists, which is written last.

    What a `scratch` store builds is marked as cheap to lose, until an ordinary store uses it.
    """

    root: Path
    scratch: bool = False

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def leases(self) -> Path:
        return self.root / "leases"

    @property
    def entries(self) -> Path:
        return self.root / "artifacts"

    def find(self, key: str, *, touch: bool = True) -> Artifact | None:
        """The artifact for `key` if all its files are intact. With `touch`, it is marked as just used."""
        path = self.entries / key / MANIFEST
        manifest = recall(path)
        try:
            artifact = self._artifact(key, manifest)
            stamps = _stamps(artifact)
            moved = [name for name in stamps if stamps[name] != manifest["stamps"][name]]
            if any(file_digest(artifact.folder / name) != artifact.files[name] for name in moved):
                return None
        except (KeyError, TypeError, FileNotFoundError, NotADirectoryError):
            return None
        if digest(artifact.files) != artifact.digest or not artifact.folder.is_dir():
            return None
        if touch and moved:
            write_json(path, manifest | {"stamps": stamps})
        elif touch:
            with suppress(PermissionError):
                os.utime(path)
        if touch and not self.scratch:
            path.with_name(SCRATCH).unlink(missing_ok=True)
        return artifact

    @contextmanager
    def drafting(self, key: str) -> Iterator[Path]:
        """An empty folder to build in, removed unless it is committed. The caller holds the key's lock."""
        for abandoned in (self.entries / key).glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = self.entries / key / f"draft-{uuid.uuid4().hex[:8]}"
        draft.mkdir(parents=True)
        if self.scratch:
            draft.with_name(SCRATCH).touch()
        else:
            draft.with_name(SCRATCH).unlink(missing_ok=True)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def commit(self, key: str, draft: Path, task: str, seconds: float, peak_mb: float) -> Artifact:
        paths = [path.relative_to(draft) for path in sorted(draft.rglob("*")) if path.is_file()]
        files = {path.as_posix(): file_digest(draft / path) for path in paths if "__pycache__" not in path.parts}
        manifest = {"task": task, "digest": digest(files), "files": files, "seconds": seconds, "peak_mb": peak_mb}
        artifact, earlier = self._artifact(key, manifest), self.find(key, touch=False)
        # Another run may be reading the earlier folder, so a forced rebuild with the same content leaves it in place.
        if not earlier or earlier.digest != artifact.digest:
            shutil.rmtree(artifact.folder, ignore_errors=True)
            draft.rename(artifact.folder)
        write_json(self.entries / key / MANIFEST, manifest | {"stamps": _stamps(artifact)})
        return artifact

    def _artifact(self, key: str, manifest: dict[str, Any]) -> Artifact:
        content = manifest["digest"]
        folder = self.entries / key / content[:12]
        return Artifact(key, folder, content, manifest["files"], manifest["seconds"], manifest["peak_mb"])

    @contextmanager
    def locked(self, name: str, doing: str, timeout: float = -1) -> Iterator[None]:
        """Hold a lock that dies with its process. If it is taken, say who holds it and is `doing` what, and wait."""
        lock, holder = FileLock(self.locks / f"{name}.lock"), self.locks / f"{name}.json"
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            who = recall(holder).get("holder", "another process")
            print(f"Waiting for {who}, which is {doing}.", file=sys.stderr, flush=True)
            lock.acquire(timeout=timeout)
        try:
            command = " ".join(["chalkboost", *sys.argv[1:2]])
            write_json(holder, {"holder": f"process {os.getpid()} on {socket.gethostname()} ({command})"})
            yield
        finally:
            holder.unlink(missing_ok=True)
            lock.release()

    @property
    def gate(self) -> FileLock:
        """Held while entries are deleted and while one is pinned, so that the two never cross."""
        return FileLock(self.locks / "gate.lock")

    @contextmanager
    def lease(self) -> Iterator["Lease"]:
        """Protect the entries that this process pins from deletion, until the block or the process ends."""
        lease = Lease(self, self.leases / uuid.uuid4().hex)
        try:
            with lease.lock:
                yield lease
        finally:
            with self.gate:
                lease.forget()


@dataclass(frozen=True)
class Lease:
    """The keys that one live run or sweep depends on."""

    store: Store
    stem: Path

    @property
    def lock(self) -> FileLock:
        return FileLock(self.stem.with_suffix(".lock"))

    @property
    def keys(self) -> Path:
        return self.stem.with_suffix(".keys")

    def pin(self, *keys: str) -> None:
        with self.store.gate, self.keys.open("a", encoding="ascii") as stream:
            stream.writelines(f"{key}\n" for key in keys)

    def forget(self) -> None:
        for path in (self.keys, Path(self.lock.lock_file)):
            path.unlink(missing_ok=True)


def _stamps(artifact: Artifact) -> dict[str, list[int]]:
    return {name: stamp(artifact.folder / name) for name in artifact.files}
