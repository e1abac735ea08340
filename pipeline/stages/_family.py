"""A feature file as a stage kind."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import Field, create_model

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Task, entry
from pipeline.errors import nearest
from pipeline.featurize import tasks
from pipeline.featurize.discovery import FamilyFile
from pipeline.featurize.family import OUTCOMES, Family, Layout
from pipeline.featurize.node import prefixed
from pipeline.stages import data

_BLOCKS = {"kfold": 10, "ordered": 24}
_PREFIX = Field("", description="Put before each column's name, so that two stages of one kind do not clash.")


@dataclass(frozen=True)
class FamilyKind:
    file: FamilyFile
    family: Family

    @cached_property
    def Params(self) -> type[Settings]:
        return create_model(
            "Params", __base__=self.family.params_type, __doc__=self.family.module.__doc__, prefix=(str, _PREFIX)
        )

    def plan(self, stage: Stage[Any], project: Project) -> list[Task]:
        _check(stage, project)
        chain = chain_of(stage, project)
        upstream = {f"features/{other.name}": other.name for other in chain[:-1]}
        describing = node_task(stage.name, entry(tasks.describe), chain, project, upstream)
        planned = [describing]
        if not self.file.builtin:
            planned = [audit_task(stage, project), replace(describing, after=[f"{stage.name}/audit"])]
        if final := final_of(stage, project):
            finals = {f"final/{other.name}": name for other in chain[:-1] if (name := final_of(other, project))}
            inputs = upstream | finals | {f"features/{stage.name}": stage.name}
            planned.append(node_task(final, entry(tasks.refit), chain, project, inputs))
        return planned


def kind_for(file: FamilyFile) -> FamilyKind:
    return FamilyKind(file, Family.load(file.path))


def family_of(stage: Stage[Any], project: Project) -> Family:
    kind = project.kinds[stage.kind]
    assert isinstance(kind, FamilyKind)
    return kind.family


def feature_stages(project: Project) -> list[Stage[Any]]:
    """Every feature stage, each after those it needs."""
    stages = (stage for stage in project.stages.values() if isinstance(project.kinds[stage.kind], FamilyKind))
    return list({link.name: link for stage in stages for link in chain_of(stage, project)}.values())


def chain_of(stage: Stage[Any], project: Project) -> list[Stage[Any]]:
    """All the stages that `stage` rests on, in order, then itself."""
    for number, name in enumerate(stage.needs):
        if not isinstance(project.kinds[project.stages[name].kind], FamilyKind):
            raise stage.error(
                f"A feature stage can need only other feature stages, and '{name}' is not one.", "needs", number
            )
    links = (link for name in sorted(stage.needs) for link in chain_of(project.stages[name], project))
    return [*{link.name: link for link in links}.values(), stage]


def final_of(stage: Stage[Any], project: Project) -> str | None:
    """The task that refits a stage's state for the saved model, unless it has none or keeps the one from train."""
    uses_labels = any(family_of(link, project).uses_labels for link in chain_of(stage, project))
    return f"{stage.name}/final" if uses_labels and family_of(stage, project).has("fit") else None


def blocks_of(project: Project) -> dict[str, Any]:
    split, forecast = project.stages["split"].params, project.protocol == "forecast"
    scheme = split.crossfit or ("ordered" if forecast else "kfold")
    return {
        "forecast": forecast,
        "ordered": scheme == "ordered",
        "count": split.blocks or _BLOCKS[scheme],
        "max_rows": split.max_rows,
    }


def node_task(name: str, function: str, stages: list[Stage[Any]], project: Project, inputs: dict[str, str]) -> Task:
    """A task that can load `stages` as nodes, and read the log and its split."""
    nodes = {stage.name: {"needs": sorted(stage.needs), **stage.params.model_dump(mode="json")} for stage in stages}
    sources = {stage.name: family_of(stage, project).path for stage in stages}
    params = {"nodes": nodes, "order": list(nodes), "blocks": blocks_of(project)}
    return Task(name, function, params, {"data": "data", "split": "split", **inputs}, sources=sources)


def audit_task(stage: Stage[Any], project: Project) -> Task:
    return node_task(f"{stage.name}/audit", entry(tasks.check_for_leaks), chain_of(stage, project), project, {})


def _check(stage: Stage[Any], project: Project) -> None:
    if "split" not in project.stages:
        raise stage.error("Feature stages need `data:` and `split:` blocks at the top of the file.")
    family = family_of(stage, project)
    layout = Layout(data.columns(project), data.has_calendar(project), project.protocol)
    if project.protocol not in family.protocols:
        raise stage.error(
            f"'{stage.kind}' needs the future, so it cannot run under `protocol: {project.protocol}`. Remove it."
        )
    chain_of(stage, project)
    if family.has("reads"):
        for name in family.call("reads", params=stage.params):
            if problem := _unavailable(name, stage, project, layout):
                raise stage.error(problem, *next(_paths_to(name, stage.params.model_dump()), ()))
    if family.has("check") and (problem := family.call("check", params=stage.params, layout=layout)):
        raise stage.error(problem)


def _provided(stage: Stage[Any], project: Project, layout: Layout) -> set[str]:
    family = family_of(stage, project)
    names = family.call("provides", params=stage.params, layout=layout) if family.has("provides") else []
    return {prefixed(stage.params.prefix, name) for name in names}


def _unavailable(name: str, stage: Stage[Any], project: Project, layout: Layout) -> str | None:
    """Why `stage` cannot read the column `name`, if that can be told before any work."""
    needed = [project.stages[need] for need in stage.needs]
    own = layout.columns - {"key"} - ({"confidence"} if layout.protocol == "forecast" else set())
    available = own.union(*(_provided(other, project, layout) for other in needed))
    if name in available:
        return None
    hindsight = replace(layout, protocol="completion")
    if name in (layout.columns & {"confidence"}).union(*(_provided(other, project, hindsight) for other in needed)):
        return f"'{name}' needs the future: it is not known before the student answers, so forecast cannot use it."
    for other in feature_stages(project):
        if name in _provided(other, project, layout):
            return f"'{name}' comes from the stage '{other.name}'. Add that to this stage's `needs`."
    if name == "_expected":
        return "This family takes residuals from a stage of kind `ability`. Add one, and name it in `needs`."
    if any(not family_of(other, project).has("provides") for other in needed):
        return None
    return f"There is no column '{name}'. {nearest(name, available - set(OUTCOMES))}"


def _paths_to(name: str, value: object) -> Iterator[tuple[str | int, ...]]:
    if value == name:
        yield ()
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ((key, *path) for path in _paths_to(name, inner))
