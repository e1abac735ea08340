"""Checking a whole project: its config, its data, and every feature stage against the leak audit."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.engine.executors import open_executor
from pipeline.engine.resources import thread_budget
from pipeline.engine.runner import Runner
from pipeline.engine.task import Context
from pipeline.errors import UserError
from pipeline.planning.plan import Workspace, make_plan

if TYPE_CHECKING:
    from pipeline.planning.loading import Loaded


@contextmanager
def building(
    workspace: Workspace, overrides: Sequence[str], tasks: Sequence[str]
) -> Iterator[tuple["Loaded", dict[str, Path]]]:
    """The config, and the folders of those `tasks` that it has. Nothing is published or recorded."""
    plan, loaded = make_plan(workspace, overrides)
    graph = plan.graph.up_to([name for name in tasks if name in plan.graph.tasks])
    with workspace.store.lease() as lease, closing(open_executor(plan.threads, 1, None)) as executor:
        outcomes = Runner(graph, lease, workspace.memo, lambda: executor).run()
        yield loaded, {name: outcome.artifact.folder for name, outcome in outcomes.items()}


def check_project(workspace: Workspace, overrides: Sequence[str] = ()) -> Iterator[tuple[str, str | None]]:
    """Yield each thing checked, with its fault or None. A fault in the config or the data is raised instead."""
    with building(workspace, overrides, ["data", "split"]) as (loaded, built):
        from pipeline.stages._family import audit_task, feature_stages
        from pipeline.stages._features import check_for_leaks

        yield "config", None
        if "data" in built:
            yield "data", None
        for stage in feature_stages(loaded.project):
            task, threads = audit_task(stage, loaded.project), thread_budget(loaded.layout.threads)
            try:
                check_for_leaks(Context(task.params, built, task.files, task.sources, workspace.outputs, threads))
                yield stage.name, None
            except UserError as error:
                yield stage.name, str(error)
