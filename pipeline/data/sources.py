"""Which files the `data:` block stands for, and how a task is handed them."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.data.eedi import Download, find_download
from pipeline.data.settings import DataSettings
from pipeline.engine.task import Context
from pipeline.errors import UserError
from pipeline.tables.archives import Source, file_of, members, open_zip
from pipeline.tables.frames import InMemory, Origin

METADATA = ("details", "questions", "students", "subjects", "vectors")
_MEMBERS = "members"


@dataclass(frozen=True)
class Sources:
    """Each table's file (`answers` and those of `METADATA`), the rows to predict, and the Eedi download if any."""

    tables: dict[str, Origin]
    test: Origin | None = None
    download: Download | None = None

    def files(self) -> dict[str, Source]:
        """The tables that are not in memory."""
        return {name: table for name, table in self.tables.items() if not isinstance(table, InMemory)}

    def consulted(self) -> set[Path]:
        """The files and folders that a plan made from these sources rests on."""
        return {*map(file_of, self.files().values()), *(self.download.folders() if self.download else ())}


@dataclass(frozen=True)
class Handover:
    """What to add to a Task's fields of the same names, so that its function can call `received`."""

    files: dict[str, Path] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)


def locate(settings: DataSettings, root: Path, prefer: str = "1_2") -> Sources:
    """The files that `settings` names. Those given one by one replace the download's."""
    tables: dict[str, Origin] = {
        name: _table(root, path) for name in (*METADATA, "test") if (path := getattr(settings, name))
    }
    test = tables.pop("test", None)
    if settings.answers is None:
        return Sources(tables, test)
    answers = _opened(root, settings.answers)
    if answers.is_file():
        return Sources({"answers": answers, **tables}, test)
    download = find_download(answers, settings.half, prefer)
    official = download.test(settings.official_test) if settings.official_test else None
    return Sources({**download.tables(), **tables}, test or official, download)


def hand_over(tables: Mapping[str, Source], made_by: str = "", made: Mapping[str, str] | None = None) -> Handover:
    """`tables` are the user's files. `made` are paths inside the artifact of the task `made_by`."""
    made = {name: path for name, path in (made or {}).items() if name not in tables}
    files = {name: file_of(source) for name, source in tables.items()}
    inside = made | {name: source.at for name, source in tables.items() if isinstance(source, zipfile.Path)}
    return Handover(files, dict.fromkeys(made, made_by), {_MEMBERS: inside})


def received(context: Context, name: str) -> Source:
    member: str | None = context.params[_MEMBERS].get(name)
    if member is None:
        return context.files[name]
    return context.inputs[name] / member if name in context.inputs else open_zip(context.files[name]) / member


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
