"""Checking a whole project: its config, its data, and every feature stage against the leak audit."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from pipeline.engine.executors import open_executor
from pipeline.engine.runner import Runner
from pipeline.engine.task import Context
from pipeline.errors import UserError
from pipeline.planning.plan import Workspace, make_plan


def check_project(workspace: Workspace, overrides: Sequence[str] = ()) -> Iterator[tuple[str, str | None]]:
    """Yield each thing checked, with its fault or None. A fault in the config or the data is raised instead."""
    plan, loaded = make_plan(workspace, overrides)
    yield "config", None
    graph = plan.graph.up_to([name for name in ("data", "split") if name in plan.graph.tasks])
    with workspace.store.lease() as lease, closing(open_executor(plan.threads, 1, None)) as executor:
        built = Runner(graph, lease, workspace.memo, lambda: executor).run()
        if "data" in built:
            yield "data", None
        from pipeline.featurize.tasks import check_for_leaks
        from pipeline.stages._family import audit_task, feature_stages

        for stage in feature_stages(loaded.project):
            task = audit_task(stage, loaded.project)
            inputs = {alias: built[name].artifact.folder for alias, name in task.inputs.items()}
            try:
                check_for_leaks(Context(task.params, inputs, {}, task.sources, workspace.outputs, executor.threads))
                yield stage.name, None
            except UserError as error:
                yield stage.name, str(error)
