"""A feature file as a stage kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.data.availability import ANSWER_KEY
from pipeline.engine.task import Task
from pipeline.errors import nearest
from pipeline.featurize.blocks import block_settings
from pipeline.featurize.discovery import FamilyFile
from pipeline.featurize.family import Family, Layout
from pipeline.featurize.stage import prefixed
from pipeline.stages import data
from pipeline.stages._features import SplitLog, StageInput, check_for_leaks, compute, refit
from pipeline.stages._tasks import output_of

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
        if "split" not in project.stages:
            raise stage.error("Feature stages need `data:` and `split:` blocks at the top of the file.")
        check_stage(stage, project, layout_of(project))
        chain, log = chain_of(stage, project), split_log(project)
        planned = [compute.task(stage.name, log, stage_inputs(chain, project, computed=chain[:-1]))]
        if not self.file.builtin:
            planned = [audit := audit_task(stage, project), replace(planned[0], after=[audit.name])]
        if final := _refit_task(stage, project):
            planned.append(refit.task(final, log, stage_inputs(chain, project, computed=chain, refitted=chain[:-1])))
        return [with_sources(task, chain, project) for task in planned]


def kind_for(file: FamilyFile) -> FamilyKind:
    return FamilyKind(file, Family.load(file.path))


def kind_of(stage: Stage[Any], project: Project) -> FamilyKind:
    kind = project.kinds[stage.kind]
    assert isinstance(kind, FamilyKind)
    return kind


def family_of(stage: Stage[Any], project: Project) -> Family:
    return kind_of(stage, project).family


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


def _refit_task(stage: Stage[Any], project: Project) -> str | None:
    """The task that refits a stage's state for the saved model, unless it has none or keeps the one from train."""
    uses_labels = any(family_of(link, project).uses_labels for link in chain_of(stage, project))
    return f"{stage.name}/final" if uses_labels and family_of(stage, project).has("fit") else None


def layout_of(project: Project) -> Layout:
    known = data.column_map(project)
    return Layout(frozenset(known.columns), known.calendar, project.protocol, known.signals, known.text)


def split_log(project: Project) -> SplitLog:
    blocks = block_settings(project.stages["split"].params, project.protocol)
    return {"data": output_of("data"), "split": output_of("split"), "blocks": blocks}


def settings_of(stage: Stage[Any]) -> dict[str, Any]:
    return {"needs": sorted(stage.needs), **stage.params.model_dump(mode="json")}


def stage_inputs(
    stages: Sequence[Stage[Any]],
    project: Project,
    computed: Sequence[Stage[Any]] = (),
    refitted: Sequence[Stage[Any]] = (),
) -> list[StageInput]:
    """`stages` as a task's argument, with the outputs of those that are `computed` and `refitted` before it."""
    return [
        StageInput(
            name=stage.name,
            settings=settings_of(stage),
            files=sorted(files_of(stage, project)),
            computed=output_of(stage.name) if stage in computed else None,
            refitted=output_of(final) if stage in refitted and (final := _refit_task(stage, project)) else None,
        )
        for stage in stages
    ]


def with_sources(task: Task, stages: Sequence[Stage[Any]], project: Project) -> Task:
    """The task, able to load `stages`: their code and the files that it reads join its key."""
    families = {stage.name: family_of(stage, project) for stage in stages}
    files = {f"{stage.name}/{name}": path for stage in stages for name, path in files_of(stage, project).items()}
    return replace(task, sources={stage: each.path for stage, each in families.items()}, files={**task.files, **files})


def files_of(stage: Stage[Any], project: Project) -> dict[str, Path]:
    return family_of(stage, project).files_for(stage.params, project.root)


def audit_task(stage: Stage[Any], project: Project) -> Task:
    chain = chain_of(stage, project)
    task = check_for_leaks.task(f"{stage.name}/audit", split_log(project), stage_inputs(chain, project))
    return with_sources(task, chain, project)


def check_stage(stage: Stage[Any], project: Project, layout: Layout) -> None:
    """Refuse a feature stage that cannot run on a log of this layout."""
    family = family_of(stage, project)
    if project.protocol not in family.protocols:
        raise stage.error(
            f"'{stage.kind}' needs the future, so it cannot run under `protocol: {project.protocol}`. Remove it."
        )
    chain_of(stage, project)
    for name in [*family.scope, *(family.call("reads", params=stage.params) if family.has("reads") else ())]:
        if problem := _unavailable(name, stage, project, layout):
            raise stage.error(problem, *next(_paths_to(name, stage.params.model_dump()), ()))
    if family.has("check") and (problem := family.call("check", params=stage.params, layout=layout)):
        raise stage.error(problem)


def provided(stage: Stage[Any], project: Project, layout: Layout) -> set[str]:
    family = family_of(stage, project)
    names = family.call("provides", params=stage.params, layout=layout) if family.has("provides") else []
    return {prefixed(stage.params.prefix, name) for name in names}


def _unavailable(name: str, stage: Stage[Any], project: Project, layout: Layout) -> str | None:
    """Why `stage` cannot read the column `name`, if that can be told before any work."""
    needed = [project.stages[need] for need in stage.needs]
    family, known = family_of(stage, project), layout.availability
    # A family with labels may read outcomes as history, since the engine hides each row's own.
    history = known.outcomes if family.uses_labels and name not in family.scope else ()
    withheld = {ANSWER_KEY, *known.unknown}.difference(history) & layout.columns
    available = (layout.columns - withheld).union(*(provided(other, project, layout) for other in needed))
    if name in available:
        return None
    if name in known.revealing and name in withheld:
        return f"'{name}' is an outcome, so this stage cannot use it."
    hindsight = replace(layout, protocol="completion")
    if name in withheld.union(*(provided(other, project, hindsight) for other in needed)):
        return f"'{name}' needs the future: it is not known before the student answers, so forecast cannot use it."
    for other in feature_stages(project):
        if name in provided(other, project, layout):
            return f"'{name}' comes from the stage '{other.name}'. Add that to this stage's `needs`."
    if name == "_expected":
        return "This family takes residuals from a stage of kind `ability`. Add one, and name it in `needs`."
    if any(not family_of(other, project).has("provides") for other in needed):
        return None
    return f"There is no column '{name}'. {nearest(name, available - set(known.outcomes))}"


def _paths_to(name: str, value: object) -> Iterator[tuple[str | int, ...]]:
    if value == name:
        yield ()
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ((key, *path) for path in _paths_to(name, inner))
