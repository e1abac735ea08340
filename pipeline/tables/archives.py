"""Opening a user's file, whether it is plain, gzipped or inside a zip, within a limit on expansion."""

import gzip
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias, cast

from pipeline.errors import UserError

Source: TypeAlias = Path | zipfile.Path

# Real logs unpack to about five times their packed size.
MAX_RATIO = 100
ALWAYS_ALLOWED = 256 << 20


def open_zip(path: Path) -> zipfile.Path:
    """The root of a zip or xlsx file. Members never yield more than their declared size, so that is checked."""
    with _explained(path):
        archive = zipfile.ZipFile(path)
        _check_expansion(path, sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        return zipfile.Path(archive)


def members(folder: Source) -> list[Source]:
    """What a folder or zip holds, without hidden files and macOS resource forks."""
    return [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]


def file_of(source: Source) -> Path:
    """The file on disk: the source itself, or the zip that holds it."""
    return source if isinstance(source, Path) else Path(str(source.root.filename))


def size_of(source: Source) -> int:
    return source.stat().st_size if isinstance(source, Path) else source.root.getinfo(source.at).file_size


def read_bytes(source: Source, limit: int = -1) -> bytes:
    """The unpacked content, or its first `limit` bytes."""
    if limit < 0:
        with unpacked(source) as path:
            return path.read_bytes()
    with _explained(source), _stream(source) as stream:
        return stream.read(limit)


@contextmanager
def unpacked(source: Source) -> Iterator[Path]:
    """A plain file with the content of `source`: itself, or a temporary copy if it is packed."""
    if isinstance(source, Path) and not _is_gzip(source):
        yield source
        return
    packed = file_of(source).stat().st_size
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder) / "table"
        with _explained(source), _stream(source) as stream, copy.open("wb") as out:
            while block := stream.read(1 << 22):
                out.write(block)
                _check_expansion(source, out.tell(), packed)
        yield copy


def _check_expansion(source: Source, size: int, packed: int) -> None:
    if size > max(ALWAYS_ALLOWED, MAX_RATIO * packed):
        raise UserError(
            f"{source} unpacks to more than {MAX_RATIO} times its size, which is past the limit. "
            "If you trust it, unpack it yourself and pass the result."
        )


def _is_gzip(source: Source) -> bool:
    with _explained(source), source.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


@contextmanager
def _stream(source: Source) -> Iterator[IO[bytes]]:
    with source.open("rb") as stream:
        yield cast("IO[bytes]", gzip.GzipFile(fileobj=stream)) if _is_gzip(source) else stream


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{source} does not exist.") from None
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{source} is damaged or incomplete ({error}). Save or download it again.") from None
    except (OSError, RuntimeError) as error:
        raise UserError(f"Cannot read {source}: {error}") from None
