"""What the three tiers' plans share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Task
from pipeline.errors import nearest
from pipeline.stages._family import family_of, feature_stages, settings_of
from pipeline.training.examples import Target
from pipeline.training.learners import adapter, module_name


class TierParams(Settings):
    targets: list[Target] = Field(["correct"], min_length=1)
    """What to predict: whether the answer is right, and which option is chosen."""
    offset: str | None = None
    """A logit column, or the stage that makes one, that models of correctness start from."""
    option_offset: str | None = None
    """The same for the choice among distractors, from a per-option logit column."""

    option_rows: int | None = Field(None, ge=1)
    """The most wrong answers that a model of the choice among distractors learns from. Each gives several examples."""

    def rows_for(self, target: Target) -> int | None:
        return self.option_rows if target == "option" else None

    @property
    def offsets(self) -> dict[Target, str | None]:
        """Each target, with its offset."""
        return {target: self.offset if target == "correct" else self.option_offset for target in sorted(self.targets)}


def needed(stage: Stage[Any], project: Project, kind: str) -> list[Stage[Any]]:
    return [project.stages[name] for name in sorted(stage.needs) if project.stages[name].kind == kind]


def metas_of(project: Project) -> list[Stage[Any]]:
    """The meta stages that are stacked."""
    return needed(project.stages["stack"], project, "meta")


def resolved_config(project: Project) -> dict[str, Any]:
    """The settings of every stage behind the model."""
    tiers = [*project.of_kind("select"), *metas_of(project), project.stages["stack"], project.stages["split"]]
    return {stage.name: {"kind": stage.kind, **settings_of(stage)} for stage in (*feature_stages(project), *tiers)}


def check_tier(stage: Stage[Any], project: Project, columns: Collection[str]) -> None:
    """Refuse a select or meta stage that cannot run on a log with these columns."""
    params: TierParams = stage.params
    if not project.of_kind("stack"):
        raise stage.error("Models are scored and saved by a stage of kind `stack`. Add one.")
    if not (features := feature_stages(project)):
        raise stage.error("There are no feature stages to train on. Add one, such as `ability: {}`.")
    if not stage.params.models:
        raise stage.error("Name at least one model.", "models")
    if "correct" not in params.targets:
        raise stage.error("Options are predicted from correctness, so `targets` must hold `correct` too.", "targets")
    if "option" in params.targets and "option" not in columns:
        raise stage.error(
            "The log has no column of chosen options. Remove `option`, or set `data.columns.option`.", "targets"
        )
    for select in needed(stage, project, "select"):
        if not set(params.targets) <= set(select.params.targets):
            raise stage.error(f"The stage '{select.name}' must have these targets too.", "targets")
    for key in ("offset", "option_offset"):
        name = getattr(params, key)
        if name and not name.endswith("_logit") and name not in (names := [other.name for other in features]):
            raise stage.error(
                f"'{name}' is neither a feature stage nor a column ending in _logit. {nearest(name, names)}", key
            )
    for name, model in stage.params.models.items():
        learner = adapter(model["learner"])
        if hasattr(learner, "check") and (
            problem := learner.check([family_of(other, project).path.stem for other in features])
        ):
            raise stage.error(problem, "models", name)


def refuse_own_inputs(stage: Stage[Any]) -> None:
    """A learner that picks its own columns can neither rank features nor stack models."""
    for name, model in stage.params.models.items():
        if hasattr(adapter(model["learner"]), "inputs"):
            message = f"The {model['learner']} learner reads its own columns. Name it only in a stage of kind `meta`."
            raise stage.error(message, "models", name)


def training(task: Task, model: Mapping[str, Any], libraries: Sequence[str] = ()) -> Task:
    """The task, able to import its learner, and started only once the columns are known to be sound."""
    return replace(task, modules=[module_name(model["learner"])], after=["columns"], libraries=libraries)


def model_space(stage: Stage[Any]) -> dict[str, dict[str, Any]]:
    """The ranges that each of the stage's learners offers to a sweep."""
    models = stage.params.models.items()
    return {
        f"{stage.name}.models.{name}.{key}": span
        for name, model in models
        for key, span in getattr(adapter(model["learner"]), "SPACE", {}).items()
    }
