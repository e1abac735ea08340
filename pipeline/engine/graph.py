"""The tasks of a project, in an order that runs, with the code that each one reaches."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.engine.keys import Code
from pipeline.engine.task import Task
from pipeline.errors import UserError, nearest


@dataclass(frozen=True)
class Graph:
    """`tasks` lists every task after all that it depends on."""

    tasks: Mapping[str, Task]
    code: Mapping[str, Code]

    def named(self, names: Iterable[str]) -> list[str]:
        """The tasks that stage names, task names or prefixes such as `meta/correct` stand for."""
        found = []
        for name in names:
            if not (matches := [task for task in self.tasks if task == name or task.startswith(f"{name}/")]):
                stages = {task.stage for task in self.tasks.values()}
                raise UserError(f"There is no stage '{name}' to run. {nearest(name, stages)}")
            found += matches
        return found

    def up_to(self, targets: Sequence[str]) -> "Graph":
        """The tasks named in `targets` and all that they depend on."""
        return Graph(_depth_first(self.tasks, targets), self.code)

    def to_json(self) -> dict[str, Any]:
        return {
            "tasks": [vars(task) | _paths(task, str) for task in self.tasks.values()],
            "code": {name: vars(code) for name, code in self.code.items()},
        }

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> "Graph":
        tasks = [Task(**fields) for fields in saved["tasks"]]
        return Graph(
            {task.name: replace(task, **_paths(task, Path)) for task in tasks},
            {name: Code(**code) for name, code in saved["code"].items()},
        )


def ordered(tasks: Iterable[Task]) -> dict[str, Task]:
    """Check that `tasks` form a graph, and put them and their mappings in a fixed order."""
    by_name: dict[str, Task] = {}
    for task in tasks:
        if task.name in by_name:
            raise UserError(f"Two stages both make '{task.name}'. Rename or disable one of them.")
        params = json.loads(json.dumps(task.params, sort_keys=True))
        by_name[task.name] = replace(
            task, params=params, inputs=dict(sorted(task.inputs.items())), **_paths(task, Path)
        )
    publishers: dict[str, str] = {}
    for task in by_name.values():
        for name in task.upstream:
            if name not in by_name:
                raise UserError(f"Stage '{task.stage}' needs '{name}', which no enabled stage makes.")
        for target in task.publish.values():
            if publishers.setdefault(target, task.name) != task.name:
                raise UserError(f"'{publishers[target]}' and '{task.name}' both write outputs/{target}. Disable one.")
    # A stage's parts stay together, so that it is shown as finished before the stages that use it.
    stages = list(dict.fromkeys(task.stage for task in _depth_first(by_name, by_name).values()))
    return _depth_first(by_name, sorted(by_name, key=lambda name: stages.index(by_name[name].stage)))


def _paths(task: Task, convert: type[str] | type[Path]) -> dict[str, Any]:
    groups = {"files": task.files, "sources": task.sources}
    return {field: {alias: convert(paths[alias]) for alias in sorted(paths)} for field, paths in groups.items()}


def _depth_first(tasks: Mapping[str, Task], targets: Iterable[str]) -> dict[str, Task]:
    position = {name: index for index, name in enumerate(tasks)}
    done: dict[str, Task] = {}

    def visit(name: str, trail: tuple[str, ...]) -> None:
        if name in trail:
            raise UserError(f"Stages depend on each other in a circle: {' -> '.join([*trail, name])}.")
        if name not in done:
            for upstream in sorted(tasks[name].upstream, key=position.__getitem__):
                visit(upstream, (*trail, name))
            done[name] = tasks[name]

    for target in targets:
        visit(target, ())
    return done
