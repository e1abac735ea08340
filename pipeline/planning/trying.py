"""Trying one feature stage against the model that the project has without it."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from rich.console import Console

from pipeline.config.document import read_document
from pipeline.config.layout import read_layout
from pipeline.config.overrides import Override
from pipeline.config.project import Project
from pipeline.engine.executors import open_executor
from pipeline.engine.progress import ConsoleProgress
from pipeline.engine.records import records
from pipeline.engine.resources import borrowed_threads
from pipeline.engine.runner import Runner
from pipeline.errors import UserError, nearest
from pipeline.files import read_json, write_json
from pipeline.planning.kinds import Kinds
from pipeline.planning.loading import load
from pipeline.planning.plan import Workspace, extended, make_plan

_STACK = "stack"


@borrowed_threads()
def try_feature(workspace: Workspace, name: str, overrides: Sequence[str], console: Console) -> dict[str, Any]:
    """Judge the stage `name`, and write the result to outputs/tried/. Nothing else outside the cache changes."""
    workspace.require()
    project, settings = _with_feature(workspace, name, overrides)
    # Only now, since reading the config sets the threads that these libraries start with.
    from pipeline.stages._current import plan_current
    from pipeline.stages._family import chain_of, feature_stages
    from pipeline.stages._trying import TRIED, plan_trial

    chains = {stage.name: [link.name for link in chain_of(stage, project)] for stage in feature_stages(project)}
    if name not in chains:
        raise UserError(f"'{name}' is not a feature stage. {nearest(name, chains)}")
    unrun = _unrun_files(workspace)
    left_out = [each for each, chain in chains.items() if name in chain or project.stages[each].kind in unrun]
    try:
        plan, current = make_plan(workspace, [*settings, *_switched(left_out, False)])
    except UserError as error:
        raise UserError(f"The model cannot do without '{name}', so there is none to try it against. {error}") from None
    own = [project.stages[link] for link in chains[name]]
    tasks = [task for stage in own for task in project.kinds[stage.kind].plan(stage, project)]
    tasks += [plan_current(current.project), *plan_trial(own[-1], project, current.project)]
    graph = extended(plan.graph, tasks, workspace).up_to([tasks[-1].name])
    with workspace.store.lease() as lease, closing(open_executor(plan.threads, 1, None)) as executor:
        with closing(ConsoleProgress(console, graph.tasks.values())) as progress:
            outcomes = Runner(graph, lease, workspace.memo, lambda: executor, progress).run()
        result: dict[str, Any] = read_json(outcomes[tasks[-1].name].artifact.folder / TRIED)
    workspace.memo.save()
    write_json(workspace.outputs / "tried" / f"{name}.json", result)
    return result


def _with_feature(workspace: Workspace, name: str, overrides: Sequence[str]) -> tuple[Project, list[str | Override]]:
    """The project with `name` switched on and other drafts off, and the overrides that make it so."""
    listed = _listed(workspace)
    if name not in listed and (stages := [each for each, kind in listed.items() if kind == name]):
        raise UserError(f"'{name}' runs as the stage {' and '.join(map(repr, stages))}. Give that name.")
    drafts = _unrun_files(workspace) - {name, *listed, *listed.values()}
    settings: list[str | Override] = [*overrides, *_switched(sorted(drafts), False), *_switched([name], True)]
    project = load(workspace.path, settings).project
    if _STACK not in project.stages:
        raise UserError(f"{workspace.path} trains no model, so there is none to try a feature against.")
    return project, settings


def _listed(workspace: Workspace) -> dict[str, str]:
    """Each stage that the file names, with its kind. No feature file is imported, since a draft may not import yet."""
    stages = read_layout(read_document(workspace.path)).stages or {}
    return {name: (block or {}).get("kind") or name for name, block in stages.items()}


def _unrun_files(workspace: Workspace) -> set[str]:
    """The user's feature files that the last trained model lacks. They are no part of the current model."""
    trained = [record for record in records(workspace.outputs) if _STACK in record.parts]
    if not trained:
        return set()
    used = {stage["kind"] for stage in trained[-1].config["stages"].values() if stage.get("enabled", True)}
    files = Kinds(workspace.root).files
    return {name for name, file in files.items() if not (file.builtin or file.replaces)} - used


def _switched(names: Iterable[str], enabled: bool) -> list[Override]:
    return [Override(("stages", name, "enabled"), enabled, "try-feature") for name in names]
