"""Handing a task the user's files, which may be inside a zip or another task's artifact."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.engine.task import Context
from pipeline.tables.archives import Source, file_of, open_zip

_MEMBERS = "members"


@dataclass(frozen=True)
class Handover:
    """What to add to a Task's fields of the same names, so that its function can call `received`."""

    files: dict[str, Path] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)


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
