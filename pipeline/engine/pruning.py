"""Deleting cache entries that nothing needs. Only folders that the store itself named are ever touched."""

import os
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from pipeline.engine.hashing import recall
from pipeline.engine.store import MANIFEST, SCRATCH, Lease, Store


@dataclass(frozen=True)
class Entry:
    key: str
    stage: str
    size: int
    last_used: float


@dataclass(frozen=True)
class Pruned:
    """`spared` could have gone, had the size limit called for it."""

    removed: list[Entry]
    spared: list[Entry]
    needed: list[Entry]


def prune(store: Store, keep: Collection[str], limit: int = 0, *, dry_run: bool = False) -> Pruned:
    """Delete the least recently used entries until `limit` bytes remain, sparing `keep` and what live runs use.

    A scratch store sees only the entries that were built as scratch.
    """
    if not store.entries.is_dir():
        return Pruned([], [], [])
    with store.gate:
        safe = {*keep, *_pinned(store, tidy=not dry_run)}
        folders = [path for path in store.entries.iterdir() if re.fullmatch("[0-9a-f]{32}", path.name)]
        entries = [_entry(folder) for folder in folders if not store.scratch or (folder / SCRATCH).exists()]
        found = Pruned([], [], [entry for entry in entries if entry.key in safe])
        total = sum(entry.size for entry in entries)
        for entry in sorted((entry for entry in entries if entry.key not in safe), key=lambda entry: entry.last_used):
            if limit and total <= limit:
                found.spared.append(entry)
                continue
            found.removed.append(entry)
            total -= entry.size
            if not dry_run:
                _delete(store, entry.key)
    return found


def size_of(folder: Path) -> int:
    """Bytes below `folder`, which a live run may be changing."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += Path(parent, name).lstat().st_size
            except FileNotFoundError:
                continue
    return total


def _entry(folder: Path) -> Entry:
    task = recall(folder / MANIFEST).get("task")
    last_used = (folder / MANIFEST).stat().st_mtime if task else 0.0
    return Entry(folder.name, str(task or "(unfinished)").partition("/")[0], size_of(folder), last_used)


def _delete(store: Store, key: str) -> None:
    (store.entries / key / MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(store.entries / key, ignore_errors=True)
    for path in store.locks.glob(f"{key}.*"):
        path.unlink(missing_ok=True)


def _pinned(store: Store, tidy: bool) -> set[str]:
    """The keys of every lease whose process is alive."""
    keys: set[str] = set()
    for path in store.leases.glob("*.keys"):
        lease = Lease(store, path.with_suffix(""))
        try:
            with lease.lock.acquire(blocking=False):
                pass
        except Timeout:
            keys.update(path.read_text(encoding="ascii").split())
        else:
            if tidy:
                lease.forget()
    return keys
