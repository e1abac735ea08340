"""The feature contract: what a file in features/ may define. docs/features.md is the author's guide."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias, cast

from pipeline.config.params import Settings, as_list
from pipeline.data.availability import Availability
from pipeline.data.log import Log
from pipeline.errors import UserError, nearest
from pipeline.featurize.loading import blaming, import_file, mentioned_files

State: TypeAlias = dict[str, Any]


_COMMON = ("params", "catalog", "protocol", "files")
_FITTED = (*_COMMON, "questions", "constants", "train_rows")
_ARGUMENTS = {
    "transform": ("rows", "state", "needed", *_FITTED),
    "after": ("rows", "state", *_FITTED),
    "fit": ("source", *_FITTED),
    "calibrate": ("source", "questions", *_COMMON),
    "per_question": ("state", *_COMMON),
    "optional_files": ("params",),
    "crossfit": ("rows", "blocks", *_FITTED),
    "reads": ("params",),
    "provides": ("params", "layout"),
    "check": ("params", "layout"),
}


@dataclass(frozen=True)
class Layout:
    """What is known of the log before any work. With `calendar`, `time` is a date; `text` counts vectors too."""

    columns: frozenset[str]
    calendar: bool
    protocol: str
    signals: tuple[str, ...] = ()
    text: bool = False

    @classmethod
    def of(cls, log: Log, protocol: str) -> "Layout":
        catalog = log.catalog
        text = catalog.question_text is not None or catalog.question_vectors is not None
        return cls(frozenset(log.answers.columns), catalog.calendar, protocol, catalog.signals, text)

    @property
    def availability(self) -> Availability:
        return Availability(self.protocol, self.signals)

    @property
    def ordered(self) -> bool:
        return bool(self.columns & {"time", "order"})


@dataclass(frozen=True)
class Family:
    """A loaded feature file. Its functions take whichever of their allowed arguments they name.

    `folder` holds the Python files beside it as they were when it was loaded, and `files` the data that it reads.
    """

    path: Path
    module: ModuleType
    folder: Mapping[str, bytes]
    files: Mapping[str, Path]
    functions: Mapping[str, tuple[Callable[..., Any], tuple[str, ...]]]

    @classmethod
    def load(cls, path: Path, files: Mapping[str, Path] | None = None) -> "Family":
        module, folder = import_file(path)
        found = {name: function for name in _ARGUMENTS if inspect.isfunction(function := getattr(module, name, None))}
        functions = {name: (each, tuple(inspect.signature(each).parameters)) for name, each in found.items()}
        if files is None:
            files = {name: path.parent / name for name in [*_names(module, "FILES"), *mentioned_files(path)]}
        family = cls(path, module, folder, files, functions)
        family._check()
        return family

    def _check(self) -> None:
        if self.has("transform") == self.has("after"):
            raise UserError(
                f"{self.path}:1: a feature file defines either transform(rows) or after(rows). "
                "Start a helper file's name with an underscore."
            )
        if not (isinstance(self.params_type, type) and issubclass(self.params_type, Settings)):
            raise UserError(f"{self.path}:1: Params must be a subclass of pipeline.features.Settings.")
        if self.has("per_question") and self.uses_labels:
            raise self.error("per_question() is fitted once, so the file must set LABELS = False.", "per_question")
        for name in (name for name, file in self.files.items() if not file.is_file()):
            raise UserError(f"{self.path}:1: FILES names '{name}', and there is no file {self.files[name]}.")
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
    def scope(self) -> list[str]:
        """With `SCOPE = "quiz"`, `after` hands each row the value of the student's latest answer in that quiz."""
        return ["tags" if name in ("subject", "subjects") else name for name in _names(self.module, "SCOPE")]

    def files_for(self, params: Settings, root: Path) -> dict[str, Path]:
        """`files`, and those that exist of the `optional_files`, which settings name from the project's `root`."""
        named = self.call("optional_files", params=params) if self.has("optional_files") else ()
        paths = {name: root / Path(name).expanduser() for name in named}
        return {**self.files, **{name: path for name, path in paths.items() if path.is_file()}}

    def has(self, function: str) -> bool:
        return function in self.functions

    def call(self, name: str, **available: object) -> Any:
        function, arguments = self.functions[name]
        available["files"] = self.files
        with blaming(self.path):
            return function(**{argument: available[argument] for argument in arguments})

    def where(self, function: str | None = None) -> str:
        code = self.functions[function or ("after" if self.has("after") else "transform")][0].__code__
        return f"{code.co_filename}:{code.co_firstlineno}"

    def error(self, message: str, function: str | None = None) -> UserError:
        return UserError(f"{self.where(function)}: {message}")


def _names(module: ModuleType, constant: str) -> list[str]:
    return [str(name) for name in cast("list[object]", as_list(getattr(module, constant, None)))]
