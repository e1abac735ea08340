"""A project's tasks, cached so that a run with nothing to do imports no stage, feature file or library."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.engine.graph import Graph, ordered
from pipeline.engine.hashing import FORMAT, Memo, digest, recall, tree
from pipeline.engine.keys import installed
from pipeline.engine.publish import versions_of
from pipeline.engine.store import Store
from pipeline.engine.task import Task
from pipeline.engine.versions import SERVED, Versions
from pipeline.errors import UserError
from pipeline.files import replacing

if TYPE_CHECKING:
    from pipeline.config.overrides import Override
    from pipeline.planning.loading import Loaded

_PACKAGE = Path(__file__).parents[1]
_PLANS_KEPT = 16


class Workspace:
    """A config file, and the folders beside it that its runs write to."""

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        self.path = path / "stages.yaml" if path.is_dir() else path
        self.root = self.path.resolve().parent
        self.outputs = self.root / "outputs"
        self.store = Store(self.outputs / "cache")
        self.memo = Memo(self.store.root, shared=[_PACKAGE, _PACKAGE.with_name("features")])
        self.latest = self.store.root / "latest.json"

    def require(self) -> None:
        if not self.path.is_file():
            raise UserError(f"There is no config file {self.path}.")

    @property
    def versions(self) -> Versions:
        return versions_of(self.outputs)


def model_folder(path: str | Path, version: int | None = None) -> Path:
    """`path` if it is a model folder, or else the model that the project there serves, or has kept as `version`."""
    path = Path(path).expanduser()
    # A model folder may be in the middle of being replaced, so it is known by what it lacks.
    if path.is_file() or path.suffix in (".yaml", ".yml") or (path / "stages.yaml").exists():
        outputs = Workspace(path).outputs
    elif (path / "outputs").is_dir() and not (path / "model.json").exists():
        outputs = path.resolve() / "outputs"
    elif version is None:
        return path
    else:
        outputs = path.absolute().parent
    return outputs / SERVED if version is None else Versions(outputs).get(version).folder


@dataclass(frozen=True)
class Plan:
    """All that a run needs from the config. It holds while each path in `watched` keeps its fingerprint."""

    graph: Graph
    config: dict[str, Any]
    threads: int | None
    keep_models: int
    notes: list[str]
    watched: dict[str, str | None] = field(repr=False)


def make_plan(
    workspace: Workspace, overrides: Iterable["str | Override"] = (), text: str | None = None
) -> tuple[Plan, "Loaded"]:
    """Validate the config and ask each stage for its tasks. `text`, if given, stands in for the file's content."""
    from pipeline.engine.code import Closures
    from pipeline.featurize.discovery import folders
    from pipeline.planning.loading import load

    watched: dict[str, str | None] = {}

    def watch(path: Path) -> None:
        if (name := str(path.absolute())) not in watched:
            watched[name] = workspace.memo.fingerprint(Path(name))

    own = workspace.root / "features"
    for folder in {_PACKAGE, own, *folders(workspace.root)}:
        for path in tree(folder):
            if path.suffix == ".py" or not path.is_file():
                watch(path)
    watch(workspace.path)
    closures = Closures(workspace.memo)
    for source in tree(own):
        if source.suffix == ".py" and source.is_file():
            closures.drop_stale_compiled(source)
    loaded = load(workspace.path, overrides, watch, text)
    project = loaded.project
    tasks = ordered(
        task for stage in project.stages.values() for task in project.kinds[stage.kind].plan(stage, project)
    )
    graph = Graph(tasks, {name: closures.of(task) for name, task in tasks.items()})
    for path in [*closures.files, *(path for task in tasks.values() for path in task.files.values())]:
        watch(path)
    return Plan(graph, loaded.config, loaded.layout.threads, loaded.layout.keep_models, loaded.notes, watched), loaded


def cached_plan(workspace: Workspace, overrides: Sequence[str], *, save: bool = True) -> Plan:
    """The plan made earlier for these overrides if nothing that it rests on has changed, or else a new one."""
    identity = [FORMAT, str(workspace.path.resolve()), list(overrides), installed(), os.environ.get("PYTHONPATH")]
    path = workspace.store.root / "plans" / f"{digest(identity)}.json"
    saved = recall(path)
    if saved and all(workspace.memo.fingerprint(Path(name)) == was for name, was in saved["watched"].items()):
        return Plan(Graph.from_json(saved.pop("graph")), **saved)
    plan, _ = make_plan(workspace, overrides)
    if save:
        with replacing(path) as aside:
            aside.write_text(json.dumps(vars(plan) | {"graph": plan.graph.to_json()}), encoding="ascii")
        with workspace.store.gate:
            for old in sorted(path.parent.glob("[!.]*.json"), key=os.path.getmtime)[:-_PLANS_KEPT]:
                old.unlink()
    return plan


def extended(graph: Graph, tasks: Iterable[Task], workspace: Workspace) -> Graph:
    """`graph` with further tasks, which no run includes."""
    from pipeline.engine.code import Closures

    added, closures = {task.name: task for task in tasks}, Closures(workspace.memo)
    every = ordered({**graph.tasks, **added}.values())
    return Graph(every, {**graph.code, **{name: closures.of(every[name]) for name in added}})
