"""Writing files so that a reader, or a crash, never sees half of one."""

import errno
import itertools
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write. Its content becomes that of `path` if the block ends without an error.

    A link is followed, a pipe or device is written to, and a file keeps its mode and group.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            yield (aside := Path(folder, path.name))
            with (
                aside.open("rb") as source,
                os.fdopen(os.dup(1), "wb") if is_stdout(path) else path.open("ab") as stream,
            ):
                shutil.copyfileobj(source, stream)
        return
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{os.urandom(4).hex()}.{path.name}")
    try:
        earlier = path.stat()
    except FileNotFoundError:
        earlier = None
    try:
        if earlier:
            aside.touch(0o600)
        yield aside
        if earlier:
            keep_access(earlier, aside)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def keep_access(earlier: os.stat_result, path: Path) -> None:
    """Give `path` the group and mode of what it replaces, as far as this user and the file system allow."""
    if earlier.st_gid != path.stat().st_gid:
        with suppress(PermissionError):
            shutil.chown(path, group=earlier.st_gid)
    with suppress(PermissionError):
        path.chmod(stat.S_IMODE(earlier.st_mode))


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device, or a file that the shell has opened, as in `-o /dev/stdout >> all.csv`."""
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return not stat.S_ISDIR(mode) and (not stat.S_ISREG(mode) or path.match("/dev/fd/*") or is_stdout(path))


def is_stdout(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def kept_name(path: Path) -> Path:
    """The first free name of the form NAME.kept-1.EXT."""
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def file_digest(path: Path) -> str:
    state = xxhash.xxh3_128()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def write_json(path: Path, value: object) -> None:
    with replacing(path) as aside:
        aside.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_zip(path: Path, text: str) -> None:
    """A zip that holds `text` as a CSV file of the same name. It carries no date, so equal text gives equal bytes."""
    import zipfile

    member = zipfile.ZipInfo(path.with_suffix(".csv").name)
    member.external_attr = 0o644 << 16
    with replacing(path) as aside, zipfile.ZipFile(aside, "w") as archive:
        archive.writestr(member, text, zipfile.ZIP_DEFLATED, compresslevel=1)
