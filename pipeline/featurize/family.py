"""The feature contract: what a file in features/ may define. docs/features.md is the author's guide."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from pipeline.config.params import Settings
from pipeline.errors import UserError, nearest
from pipeline.featurize.loading import blaming, import_file

State: TypeAlias = dict[str, Any]

OUTCOMES = ("correct", "option", "key")

_COMMON = ("params", "catalog", "protocol")
_FITTED = (*_COMMON, "constants", "train_rows")
_ARGUMENTS = {
    "transform": ("rows", "state", "needed", *_FITTED),
    "after": ("rows", "state", *_FITTED),
    "fit": ("source", *_FITTED),
    "calibrate": ("source", *_COMMON),
    "crossfit": ("rows", "blocks", *_FITTED),
    "reads": ("params",),
    "provides": ("params", "layout"),
    "check": ("params", "layout"),
}


@dataclass(frozen=True)
class Layout:
    """What is known of the log before any work: its columns, whether `time` is a date, and the protocol."""

    columns: frozenset[str]
    calendar: bool
    protocol: str

    @property
    def ordered(self) -> bool:
        return bool(self.columns & {"time", "order"})


@dataclass(frozen=True)
class Family:
    """A loaded feature file. Its functions take whichever of their allowed arguments they name."""

    path: Path
    module: ModuleType
    functions: Mapping[str, tuple[Callable[..., Any], tuple[str, ...]]]

    @classmethod
    def load(cls, path: Path) -> "Family":
        module = import_file(path)
        found = {name: function for name in _ARGUMENTS if inspect.isfunction(function := getattr(module, name, None))}
        family = cls(path, module, {name: (f, tuple(inspect.signature(f).parameters)) for name, f in found.items()})
        family._check()
        return family

    def _check(self) -> None:
        if self.has("transform") == self.has("after"):
            raise UserError(
                f"{self.path}:1: a feature file defines either transform(rows) or after(rows). "
                "Start a helper file's name with an underscore."
            )
        if not (isinstance(self.params_type, type) and issubclass(self.params_type, Settings)):
            raise UserError(f"{self.path}:1: Params must be a subclass of pipeline.config.params.Settings.")
        for name, (_, arguments) in self.functions.items():
            for argument in set(arguments) - set(_ARGUMENTS[name]):
                raise self.error(f"{name}() cannot be given '{argument}'. {nearest(argument, _ARGUMENTS[name])}", name)

    @property
    def params_type(self) -> type[Settings]:
        return getattr(self.module, "Params", Settings)

    @property
    def uses_labels(self) -> bool:
        """A file that sets `LABELS = False` is given no outcomes, is fitted once, and needs no cross-fitting."""
        return bool(getattr(self.module, "LABELS", True))

    @property
    def shared(self) -> bool:
        """A file that sets `SHARED = True` keeps each block's state, so families that need it do not refit it."""
        return bool(getattr(self.module, "SHARED", False))

    @property
    def protocols(self) -> tuple[str, ...]:
        return tuple(getattr(self.module, "PROTOCOLS", ("completion", "forecast")))

    @property
    def describer(self) -> str:
        return "after" if self.has("after") else "transform"

    def has(self, function: str) -> bool:
        return function in self.functions

    def call(self, name: str, **available: object) -> Any:
        function, arguments = self.functions[name]
        with blaming(self.path):
            return function(**{argument: available[argument] for argument in arguments})

    def where(self, function: str | None = None) -> str:
        code = self.functions[function or self.describer][0].__code__
        return f"{code.co_filename}:{code.co_firstlineno}"

    def error(self, message: str, function: str | None = None) -> UserError:
        return UserError(f"{self.where(function)}: {message}")
