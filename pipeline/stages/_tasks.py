"""Tasks as typed functions. A plan calls `function.task(name, ...)` with the arguments that the function will get."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, cast

from pipeline.engine.task import Context, Task

P = ParamSpec("P")
_OUTPUT_OF = "output of"


def output_of(task: str) -> Path:
    """In a task's arguments, at any depth: the folder that another task fills."""
    return cast("Path", {_OUTPUT_OF: task})


@dataclass(frozen=True)
class TaskFunction(Generic[P]):
    """Decorates a function whose arguments after the context are JSON values and `output_of` folders."""

    function: Callable[Concatenate[Context, P], None]

    def task(self, name: str, /, *args: P.args, **kwargs: P.kwargs) -> Task:
        _, *arguments = signature(self.function).bind(None, *args, **kwargs).arguments.items()
        inputs: dict[str, str] = {}
        _resolved(params := dict(arguments), lambda task: inputs.setdefault(task, task))
        return Task(name, f"{self.function.__module__}:{self.function.__name__}", params, inputs)

    def __call__(self, context: Context) -> None:
        given = {name: context.params[name] for name in list(signature(self.function).parameters)[1:]}
        cast("Callable[..., None]", self.function)(context, **_resolved(given, context.inputs.__getitem__))


def _resolved(value: Any, folder_of: Callable[[str], object]) -> Any:
    if isinstance(value, dict):
        if value.keys() == {_OUTPUT_OF}:
            return folder_of(value[_OUTPUT_OF])
        return {name: _resolved(inner, folder_of) for name, inner in value.items()}
    return [_resolved(inner, folder_of) for inner in value] if isinstance(value, list | tuple) else value
