"""Finding stage kinds: the modules of pipeline/stages/, and feature files."""

import importlib
from pathlib import Path
from typing import cast

from pipeline.config.project import Kind
from pipeline.errors import UserError
from pipeline.featurize.discovery import discover
from pipeline.registry import choices


class Kinds:
    """Every kind that the project at `root` can use. A kind's code is imported only when it is asked for."""

    def __init__(self, root: Path) -> None:
        self.modules = set(choices("pipeline.stages"))
        self.files = discover(root)
        self._loaded: dict[str, Kind] = {}
        for name in sorted(self.modules & self.files.keys()):
            raise UserError(f"{self.files[name].path}:1: '{name}' is the name of a built-in stage. Rename the file.")

    @property
    def names(self) -> list[str]:
        return sorted({*self.modules, *self.files})

    def load(self, name: str) -> Kind:
        if name not in self._loaded:
            if name in self.modules:
                self._loaded[name] = cast("Kind", importlib.import_module(f"pipeline.stages.{name}"))
            else:
                from pipeline.stages._family import kind_for

                self._loaded[name] = kind_for(self.files[name])
        return self._loaded[name]
