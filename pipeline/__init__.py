"""chalkboost: predictions and decisions from a log of students' answers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.api import Model, Run, cross_validate, fit, load, read, run

__all__ = ["Model", "Run", "cross_validate", "fit", "load", "read", "run"]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that it is in no cache key and slows no command."""
    if name in __all__:
        return getattr(import_module("pipeline.api"), name)
    raise AttributeError(f"module 'pipeline' has no attribute '{name}'")
