"""How often a bank's questions have been asked, which a limit on exposure rests on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError

from pipeline.config.params import first_fault
from pipeline.errors import UserError
from pipeline.files import replacing


class Counts(BaseModel, extra="forbid", defer_build=True):
    """The tests begun under a limit, and how many of them were shown each question."""

    version: Literal[1] = 1
    tests: NonNegativeInt = 0
    asked: dict[str, NonNegativeInt] = {}


class Usage:
    """Counts that every process shares through `path`. With no path they are this object's own."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path, self._counts = None if path is None else Path(path).absolute(), Counts()

    @contextmanager
    def updating(self) -> Iterator[Counts]:
        if self.path is None:
            yield self._counts
            return
        from filelock import FileLock

        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            try:
                counts = Counts.model_validate_json(self.path.read_bytes()) if self.path.exists() else Counts()
            except ValidationError as error:
                raise UserError(f"{self.path} does not hold a bank's usage: {first_fault(error)} Move it.") from None
            yield counts
            with replacing(self.path) as aside:
                aside.write_text(counts.model_dump_json(), encoding="utf-8")
