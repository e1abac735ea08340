"""Packages in which each module is one choice: a command, preset, stage kind, learner or policy."""

import importlib
import pkgutil

from pipeline.errors import UserError, nearest


def choices(package: str) -> list[str]:
    """The names of a package's public modules. None of them is imported."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in found if not module.name.startswith("_"))


def module_for(package: str, name: str, what: str) -> str:
    """The full name of the module that a user chose. `what` says what it is, should there be no such one."""
    if name not in (names := choices(package)):
        raise UserError(f"There is no {what} '{name}'. {nearest(str(name), names)}")
    return f"{package}.{name}"
