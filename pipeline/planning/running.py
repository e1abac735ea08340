"""Running a project from its file to its outputs."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.engine.executors import Executor, open_executor
from pipeline.engine.graph import Graph
from pipeline.engine.hashing import recall
from pipeline.engine.job import Outcome
from pipeline.engine.progress import ConsoleProgress, budget_line, plain_console
from pipeline.engine.publish import publish, published
from pipeline.engine.records import keep_record
from pipeline.engine.resources import borrowed_threads, refuse_forked
from pipeline.engine.runner import Forecast, Runner, forecast
from pipeline.errors import UserError
from pipeline.files import write_json
from pipeline.planning.display import show_results
from pipeline.planning.plan import Plan, Workspace, cached_plan


@dataclass(frozen=True)
class Run:
    """A finished run. `stages` is as in run.json, and `artifacts` gives each task's folder in the cache."""

    outputs: Path
    number: int
    stages: list[dict[str, Any]]
    artifacts: Mapping[str, Path]

    @property
    def ran(self) -> list[str]:
        """The stages that were not wholly cached."""
        return [stage["name"] for stage in self.stages if stage["status"] == "ran"]


@borrowed_threads()
def run_project(
    path: str | Path,
    overrides: Sequence[str] = (),
    *,
    stages: Sequence[str] = (),
    force: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Run:
    """Run the stages in a config file, reusing cached work, and publish their results to outputs/ beside it.

    Args:
        path: The YAML file.
        overrides: Settings written as `path.to.key=value`.
        stages: Run only these stages and what they need.
        force: Rebuild the named stages, or all if none is named, even when they are cached.
        workers: Processes on this machine. With one, tasks run in this process.
        scheduler: The address of a Dask scheduler whose workers run the tasks.
        quiet: Print nothing.
    """
    refuse_forked()
    started, workspace, console = time.perf_counter(), Workspace(path), plain_console(quiet=quiet)
    plan = cached_plan(workspace, overrides)
    graph, forced = _chosen(plan, stages, force)
    _refuse_reading_results(workspace, graph)
    for note in plan.notes:
        console.print(note)
    with workspace.store.lease() as lease:
        with ExitStack() as stack:
            progress = stack.enter_context(closing(ConsoleProgress(console, graph.tasks.values())))

            def start() -> Executor:
                executor = stack.enter_context(closing(open_executor(plan.threads, workers, scheduler)))
                console.print(budget_line(executor.slots if workers > 1 or scheduler else 1, executor.threads))
                return executor

            runner = Runner(graph, lease, workspace.memo, start, progress, forced)
            outcomes = runner.run()
        with workspace.store.locked("outputs", "writing its results"):
            number = keep_record(workspace.outputs, plan.config, outcomes, runner.parts, whole=not stages)
            untouched, known = plan.graph.tasks.keys() - outcomes.keys(), workspace.memo.fingerprint
            notes = publish(workspace.outputs, outcomes.values(), untouched, f"run {number}", forced, known)
            workspace.versions.delete(workspace.versions.surplus(plan.keep_models))
            rows = _stage_rows(outcomes.values())
            seconds = round(time.perf_counter() - started, 3)
            write_json(
                workspace.outputs / "run.json", {"version": 1, "run": number, "seconds": seconds, "stages": rows}
            )
            _remember(workspace, runner)
        show_results(console, outcomes.values(), notes, workspace.outputs, published(outcomes.values()), seconds)
    return Run(workspace.outputs, number, rows, {name: done.artifact.folder for name, done in outcomes.items()})


def preview(
    workspace: Workspace, overrides: Sequence[str] = (), stages: Sequence[str] = (), force: bool = False
) -> dict[str, Forecast]:
    """What `run_project` would do with each task. This writes nothing to outputs/."""
    graph, forced = _chosen(cached_plan(workspace, overrides, save=False), stages, force)
    return forecast(graph, workspace.store, workspace.memo, recall(workspace.latest), forced)


def _chosen(plan: Plan, stages: Sequence[str], force: bool) -> tuple[Graph, set[str]]:
    targets = plan.graph.named(stages) if stages else list(plan.graph.tasks)
    if not targets:
        raise UserError("There is nothing to run: the config has no enabled stage.")
    return plan.graph.up_to(targets), set(targets) if force else set()


def _refuse_reading_results(workspace: Workspace, graph: Graph) -> None:
    results = {(workspace.outputs / name).resolve() for task in graph.tasks.values() for name in task.publish.values()}
    for task in graph.tasks.values():
        for path in task.files.values():
            if path.resolve() in results:
                raise UserError(f"Stage '{task.stage}' reads {path}, which this run would replace. Copy it elsewhere.")


def _remember(workspace: Workspace, runner: Runner) -> None:
    """Keep each task's key parts, which a dry run compares against."""
    latest = recall(workspace.latest)
    if (updated := latest | runner.parts) != latest:
        write_json(workspace.latest, updated)
    workspace.memo.save()


def _stage_rows(outcomes: Iterable[Outcome]) -> list[dict[str, Any]]:
    by_stage: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        by_stage.setdefault(outcome.task.stage, []).append(outcome)
    return [
        {**_row(name, done), "tasks": [_row(each.task.name, [each]) for each in done]}
        for name, done in by_stage.items()
    ]


def _row(name: str, outcomes: list[Outcome]) -> dict[str, Any]:
    return {
        "name": name,
        "status": "ran" if any(outcome.ran for outcome in outcomes) else "cached",
        "seconds": round(sum(outcome.artifact.seconds for outcome in outcomes if outcome.ran), 3),
        "build_seconds": round(sum(outcome.artifact.seconds for outcome in outcomes), 3),
        "peak_mb": round(max(outcome.artifact.peak_mb for outcome in outcomes), 1),
    }
