"""Digests of values and files, and a memory of them that spares reading a file twice."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from pipeline.files import file_digest as file_digest
from pipeline.files import read_json, write_json

FORMAT = 1
"""Raised when keys or the cache's layout change meaning, so that older entries miss."""

# Some file systems keep times to two seconds, so a newer file could change again and keep its stamp.
_SETTLED_NS = 2_000_000_000


def digest(value: object) -> str:
    """The digest of a JSON value, whatever the order of its mappings."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def stamp(path: Path) -> list[int]:
    """Size, modification time, change time and inode. No write leaves all four as they were."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def recall(path: Path) -> dict[str, Any]:
    """A JSON record of the cache's own. One that is missing or damaged is empty."""
    try:
        record = read_json(path)
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


class Memo:
    """Facts about files, kept between runs for as long as each file's stamp stays the same.

    What it does not know of a file below one of the `shared` folders, it asks a memo that all projects use.
    """

    def __init__(self, folder: Path, shared: Sequence[Path] = ()) -> None:
        self._shared, self._prefixes = shared, tuple(f"{folder}{os.sep}" for folder in shared)
        self._path = folder / f"files-{FORMAT}-{sys.implementation.cache_tag}.json"
        self._known = recall(self._path)
        self._changed = False

    def fact(self, path: Path, compute: Callable[[Path], Any]) -> Any:
        """`compute(path)`, which must give a JSON value that depends on the file's content alone."""
        name, before = f"{compute.__name__}:{path}", stamp(path)
        if (known := self._known.get(name)) and known[0] == before:
            return known[1]
        settled = time.time_ns() - before[2] > _SETTLED_NS
        value = self._common.fact(path, compute) if str(path).startswith(self._prefixes) else compute(path)
        if settled:
            self._known[name], self._changed = [before, value], True
        return value

    @cached_property
    def _common(self) -> "Memo":
        return Memo(self._shared[0] / "__pycache__")

    def fingerprint(self, path: Path) -> str | None:
        """The digest of a file's content or of a folder's visible names. None where nothing exists."""
        try:
            if path.is_dir():
                return digest(sorted(child.name for child in path.iterdir() if is_visible(child.name)))
            return str(self.fact(path, file_digest))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def save(self) -> None:
        if self._changed:
            write_json(self._path, self._known)
            self._changed = False
            if self._shared:
                with suppress(OSError):  # a read-only install
                    self._common.save()


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__pycache__"


def tree(folder: Path) -> list[Path]:
    """`folder` and everything visible below it."""
    found = [folder]
    if folder.is_dir():
        for child in sorted(folder.iterdir()):
            if is_visible(child.name):
                found += tree(child)
    return found
