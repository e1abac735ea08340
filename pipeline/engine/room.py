"""Refusing work that will not fit, before it starts."""

import shutil
from pathlib import Path

import psutil
from rich.filesize import decimal

from pipeline.errors import UserError


def require_room(what: str, remedy: str, *, memory: float, disk: float, folder: Path) -> None:
    """Raise unless `memory` bytes fit in this machine and `disk` bytes are free at `folder`."""
    limits = (("memory", memory, psutil.virtual_memory().total), ("disk space", disk, shutil.disk_usage(folder).free))
    for resource, needed, there in limits:
        if needed > there:
            sizes = f"about {decimal(int(needed))} of {resource}, and there is {decimal(there)}"
            raise UserError(f"{what} needs {sizes}. {remedy}")
