"""A validated stages.yaml, as stage kinds see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, Protocol, TypeVar

from pipeline.config.params import Settings
from pipeline.engine.task import Task
from pipeline.errors import UserError

P_co = TypeVar("P_co", bound=Settings, covariant=True)


@dataclass(frozen=True)
class Stage(Generic[P_co]):
    """One enabled entry of `stages:`. The top-level `data:` and `split:` blocks are stages of those names and kinds."""

    name: str
    kind: str
    params: P_co
    needs: tuple[str, ...]
    locate: Callable[[Sequence[str | int]], str]

    def error(self, message: str, *keys: str | int) -> UserError:
        """An error that points at the line of `keys` inside this stage, or at the nearest line that exists."""
        return UserError(f"{self.locate(keys)}: {message}")


class Kind(Protocol):
    """What a module in pipeline/stages/ provides. The module's name is the kind's."""

    @property
    def Params(self) -> type[Settings]: ...

    def plan(self, stage: Stage[Any], project: "Project") -> list[Task]:
        """Check the stage against the rest of the project, and list its tasks. This does no heavy work."""


@dataclass(frozen=True)
class Project:
    """`root` is the folder of the YAML file. `kinds` holds the kinds that `stages` use.

    Plans are cached. One that looks at a file outside its tasks' `files`, at a folder's listing, or at whether a path
    exists, first passes that path to `watch`.
    """

    root: Path
    protocol: Literal["completion", "forecast"]
    demographics: bool
    stages: Mapping[str, Stage[Any]]
    kinds: Mapping[str, Kind]
    watch: Callable[[Path], None] = lambda path: None

    def of_kind(self, kind: str) -> list[Stage[Any]]:
        return [stage for stage in self.stages.values() if stage.kind == kind]
