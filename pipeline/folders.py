"""Model folders that are put in place in one step, and checked when they are read.

A sealed folder lists its own files in checksums.json. Any other file in it is the user's, and is never lost.
"""

import ctypes
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from pipeline.errors import UserError
from pipeline.files import file_digest, keep_access, kept_name, read_json, write_json

T = TypeVar("T")

SEAL = "checksums.json"
_VERSION = 1
# Models of format 1 have no seal, and hold these.
_UNSEALED = ("model.json", "data", "features", "learners", "questions", "states")
_MOST_READS = 50


def seal(folder: Path) -> None:
    """Record every file's size and digest. Equal folders get equal seals."""
    files = {name: [(folder / name).stat().st_size, file_digest(folder / name)] for name in files_in(folder)}
    write_json(folder / SEAL, {"version": _VERSION, "files": files})


def files_in(folder: Path) -> list[str]:
    """The files and links below `folder`, other than its seal and compiled code."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found += [Path(parent, name).relative_to(folder).as_posix() for name in (*names, *links)]
    return sorted(name for name in found if name != SEAL)


def contents(folder: Path) -> dict[str, str]:
    """The digest of each file of the model in `folder`, as it was written. With no model there, it is empty."""
    if _is_unsealed(folder):
        return {name: file_digest(folder / name) for name in files_in(folder) if name.split("/")[0] in _UNSEALED}
    return _sealed(folder)


def altered(folder: Path, written: Mapping[str, str], digest: Callable[[Path], object] = file_digest) -> list[str]:
    """The `written` files that are missing or changed."""
    return [name for name, was in written.items() if not (folder / name).is_file() or digest(folder / name) != was]


def read_whole(folder: Path, read: Callable[[Path], T]) -> T:
    """`read(path)` on one checked version of the model in `folder`. Nothing is written, and no writer is held up.

    `read` is called again if the folder is replaced meanwhile, so it must take all it needs before it returns.
    """
    for _ in range(_MOST_READS):
        before = _state(folder)
        place = folder if before[0] or not before[1] else _beside(folder, "previous")
        try:
            _check(place)
            result = read(place)
        except Exception:
            if _state(folder) == before:
                raise
        else:
            if _state(folder) == before:
                return result
    raise UserError(f"{folder} is being replaced more quickly than it can be read. Try again when that has stopped.")


@contextmanager
def writing_whole(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. If the block ends without an error, it is sealed and takes `target`'s place."""
    target = target.expanduser().resolve()
    if target.exists() and not (target.is_dir() and (_is_model(target) or not any(target.iterdir()))):
        raise UserError(f"{target} exists and is not a saved model, so it is left alone. Give a new or empty folder.")
    with drafting(target) as draft:
        yield draft
        seal(draft)
        put_in_place(draft, target, contents(target))


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """An empty folder beside `target`, once what a killed writer left is put right. Writers take turns."""
    draft, previous = _beside(target, "draft"), _beside(target, "previous")
    with FileLock(_beside(target, "lock")):
        if previous.exists() and not target.exists():
            previous.rename(target)
        for abandoned in (draft, previous):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft.mkdir(parents=True)
        if target.is_dir():
            keep_access(target.stat(), draft)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def put_in_place(draft: Path, target: Path, written: Mapping[str, str]) -> list[str]:
    """Make `draft` the folder at `target`, and return notes for the user. What is not as `written` is carried over."""
    if not target.exists():
        draft.rename(target)
        return []
    notes = []
    edited = set(altered(target, written))
    for name in files_in(target):
        if name in written and name not in edited:
            if (draft / name).exists():
                keep_access((target / name).stat(), draft / name)
            continue
        clashes = name in edited or (draft / name).exists()
        copy = (draft / name).with_name(kept_name(target / name).name) if clashes else draft / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(target / name, copy, follow_symlinks=False)
        if clashes:
            notes.append(f"{target / name} was not as chalkboost left it, so it is kept as {copy.name}.")
    if not _exchange(draft, target):
        # Between these two steps, readers and the next writer find the earlier model under its other name.
        previous = target.rename(_beside(target, "previous"))
        draft.rename(target)
        previous.rename(draft)
    return notes


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. Windows and some network file systems cannot."""
    if sys.platform == "win32":
        return False
    system, here, swap = ctypes.CDLL(None), -100, 2  # AT_FDCWD; RENAME_EXCHANGE, or RENAME_SWAP on macOS
    if hasattr(system, "renameat2"):
        return not system.renameat2(here, bytes(first), here, bytes(second), swap)
    return hasattr(system, "renamex_np") and not system.renamex_np(bytes(first), bytes(second), swap)


def _beside(folder: Path, role: str) -> Path:
    folder = folder.resolve()
    return folder.parent / f".{folder.name}.{role}"


def _state(folder: Path) -> list[object]:
    """What changes whenever the folder is replaced, or one of its sealed files is written."""

    def mark(path: Path, moved: bool) -> object:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = path.stat()
            return status.st_ino, status.st_ctime_ns if moved else status.st_mtime_ns
        return None

    places = [mark(folder, True), mark(_beside(folder, "previous"), True)]
    return [*places, *(mark(folder / name, False) for name in (SEAL, *_sealed(folder)))]


def _sealed(folder: Path) -> dict[str, str]:
    try:
        return {name: digest for name, (_, digest) in read_json(folder / SEAL)["files"].items()}
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _is_unsealed(folder: Path) -> bool:
    try:
        manifest = {} if (folder / SEAL).exists() else read_json(folder / "model.json")
        return manifest["format"] == 1 and "nodes" in manifest
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return False


def _is_model(folder: Path) -> bool:
    return bool(_sealed(folder)) or _is_unsealed(folder)


def _check(folder: Path) -> None:
    if not (folder / SEAL).exists() and not (folder / "model.json").exists():
        raise UserError(f"There is no saved model in {folder}. `chalkboost run` makes one.")
    if faults := altered(folder, _sealed(folder)) if _is_model(folder) else [SEAL]:
        more = f" and {len(faults) - 1} more files are" if len(faults) > 1 else " is"
        raise UserError(
            f"The model in {folder} is damaged: {faults[0]}{more} missing or changed. "
            "Copy the whole folder again, or restore it with `chalkboost run`."
        )
