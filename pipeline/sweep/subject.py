"""The config being tuned, and the parts of its graph that a trial builds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from pipeline.config.overrides import Override, full_path
from pipeline.engine.graph import Graph
from pipeline.engine.job import Outcome
from pipeline.engine.keys import Parts, key_parts
from pipeline.errors import UserError
from pipeline.files import read_json
from pipeline.planning.loading import Loaded
from pipeline.planning.plan import Plan, Workspace, make_plan

OBJECTIVE = "stack"
"""The task whose score.json holds the loss on the tune rows. Nothing after it is built in a trial."""

Point: TypeAlias = Mapping[str, Any]
"""Dotted path to value, for each setting that differs from the starting config."""


@dataclass(frozen=True)
class Subject:
    """`text` is the file as it was when the sweep began, so that editing it overnight changes no trial."""

    path: Path
    text: str
    overrides: tuple[str, ...]

    def changes(self, point: Point) -> list[str | Override]:
        return [*self.overrides, *(Override(full_path(path), value, f"sweep {path}") for path, value in point.items())]

    def plan(self, workspace: Workspace, point: Point) -> tuple[Plan, Loaded]:
        return make_plan(workspace, self.changes(point), self.text)


def fold_of(task: str) -> int | None:
    last = task.rpartition("/")[2]
    return int(last) if "/" in task and last.isdecimal() else None


def trial_graph(plan: Plan) -> Graph:
    """All that the objective needs, one fold after another, so that a poor trial shows itself early."""
    if OBJECTIVE not in plan.graph.tasks:
        raise UserError(f"A sweep tunes the loss of the '{OBJECTIVE}' stage, and this config has none.")
    needed = plan.graph.up_to([OBJECTIVE])
    folds = {name: fold for name in needed.tasks if (fold := fold_of(name)) is not None}
    return needed.up_to([*sorted(folds, key=folds.__getitem__), OBJECTIVE])


def loss_of(outcome: Outcome) -> float | None:
    if "score.json" not in outcome.artifact.files:
        return None
    return float(read_json(outcome.artifact.folder / "score.json")["loss"])


def foundations(workspace: Workspace, plan: Plan) -> dict[str, Parts]:
    """The settings, data and code behind each task of a trial. Trials are comparable only while these stay the same."""
    graph = trial_graph(plan)
    return {name: key_parts(task, graph.code[name], task.inputs, workspace.memo) for name, task in graph.tasks.items()}
