"""Which files the `data:` block stands for."""

import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.data.eedi import Download, find_download, is_download
from pipeline.data.settings import DataSettings
from pipeline.errors import UserError
from pipeline.tables.archives import Source, file_of, members, open_zip
from pipeline.tables.frames import InMemory, Origin

METADATA = ("details", "questions", "students", "subjects", "vectors")
_TABLE = re.compile(r"(?i)^(?!~\$|readme).*\.(csv|tsv|txt|jsonl|ndjson|parquet|xlsx?)(\.gz)?$")
_WILD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Sources:
    """Each table (`answers`, any `answers 2` and so on, and `METADATA`), the rows to predict, and any download."""

    tables: dict[str, Origin]
    test: Origin | None = None
    download: Download | None = None
    folders: frozenset[Path] = frozenset()

    def files(self) -> dict[str, Source]:
        """The tables that are not in memory."""
        return {name: table for name, table in self.tables.items() if not isinstance(table, InMemory)}

    def consulted(self) -> set[Path]:
        """The files and folders that a plan made from these sources rests on."""
        return {*map(file_of, self.files().values()), *(self.download.folders() if self.download else self.folders)}


def locate(settings: DataSettings, root: Path, prefer: str = "1_2") -> Sources:
    """The files that `settings` names. Those given one by one replace the download's."""
    tables: dict[str, Origin] = {
        name: _table(root, path) for name in (*METADATA, "test") if (path := getattr(settings, name))
    }
    test = tables.pop("test", None)
    if settings.answers is None:
        return Sources(tables, test)
    names = [settings.answers] if isinstance(settings.answers, str) else settings.answers
    found = [source for name in names for source in _matches(root, name)]
    if len(found) == 1 and not found[0].is_file() and (settings.half or is_download(found[0])):
        download = find_download(found[0], settings.half, prefer)
        official = download.test(settings.official_test) if settings.official_test else None
        return Sources({**download.tables(), **tables}, test or official, download)
    listed = {str(file): file for source in found for file in _tables_in(source)}
    others = {str(table) for table in (*tables.values(), test)} if len(listed) > 1 else set()
    files = [file for name, file in listed.items() if name not in others]
    answers = {f"answers {number}" if number > 1 else "answers": file for number, file in enumerate(files, 1)}
    folders = [folder for name in names for folder in _searched(root, name)]
    return Sources({**answers, **tables}, test, folders=frozenset(folders))


def _matches(root: Path, name: str) -> list[Source]:
    """What a path or a glob names. A path that exists is never taken for a glob."""
    if not _is_glob(root, name):
        return [_opened(root, name)]
    base, pattern = _split_glob(root, name)
    found = [str(path.absolute()) for path in base.glob("/".join(pattern)) if not path.name.startswith(".")]
    if not found:
        raise UserError(f"No file matches {root / name}.")
    return [_opened(root, path) for path in sorted(found, key=_by_number)]


def _is_glob(root: Path, name: str) -> bool:
    return bool(_WILD.search(name)) and not (root / Path(name).expanduser()).exists()


def _split_glob(root: Path, name: str) -> tuple[Path, tuple[str, ...]]:
    """The deepest folder that exists on the way, whatever its name holds, and the pattern below it."""
    path = root / Path(name).expanduser()
    base = next(folder for folder in path.parents if folder.is_dir())
    return base, path.relative_to(base).parts


def _searched(root: Path, name: str) -> list[Path]:
    """The folders whose listings decide which files a path or a glob names."""
    if not _is_glob(root, name):
        return [path] if (path := root / Path(name).expanduser()).is_dir() else []
    base, pattern = _split_glob(root, name)
    below = (path for depth in range(1, len(pattern)) for path in base.glob("/".join(pattern[:depth])))
    return [base, *filter(Path.is_dir, below)]


def _tables_in(source: Source) -> list[Source]:
    if source.is_file():
        return [source]
    files = [file for file in members(source) if file.is_file() and _TABLE.search(file.name)]
    if not files:
        raise UserError(f"{source} holds no table of answers, and is not the Eedi download.")
    return sorted(files, key=lambda file: _by_number(file.name))


def _by_number(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name)


def _opened(root: Path, name: str) -> Source:
    """The file or folder. A zip is a folder, unless it holds just one file."""
    path = root / Path(name).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.suffix.lower() != ".zip" or path.is_dir():
        return path
    archive = open_zip(path)
    inside = members(archive)
    return inside[0] if len(inside) == 1 and inside[0].is_file() else archive


def _table(root: Path, name: str) -> Source:
    source = _opened(root, name)
    if not source.is_file():
        raise UserError(f"{source} holds several files. Give the one table.")
    return source
