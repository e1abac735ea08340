"""Tier 2: models on the selected features give out-of-fold predictions, and summaries of those."""

from typing import Any

from pydantic import Field

from pipeline.config.project import Project, Stage
from pipeline.engine.task import Task, entry
from pipeline.stages._tiers import TierParams, check_tier, feature_inputs, model_space, model_task, needed
from pipeline.training import tiers
from pipeline.training.learners import Models


class Params(TierParams):
    models: Models = Field({name: {} for name in ("lightgbm", "xgboost", "catboost", "mlp", "linear")})
    """A list of learners, or a mapping from each to its parameters. `learner:` lets one appear under several names."""


def fits(stage: Stage[Params], project: Project) -> dict[str, tuple[str, str, int]]:
    """Each fitting task's target, model and fold."""
    params, folds = stage.params, range(project.stages["split"].params.folds)
    return {
        f"{stage.name}/{target}/{name}/{fold}": (target, name, fold)
        for target in sorted(set(params.targets))
        for name in params.models
        for fold in folds
    }


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    check_tier(stage, project)
    params, split, inputs = stage.params, project.stages["split"].params, feature_inputs(project)
    for select in needed(stage, project, "select"):
        if not set(params.targets) <= set(select.params.targets):
            raise stage.error(f"The stage '{select.name}' must have these targets too.", "targets")
        inputs[f"select/{select.name}"] = select.name
    fitting = [
        model_task(
            task,
            entry(tiers.fit_fold),
            params.models[name],
            inputs,
            target=target,
            offset=params.offset_for(target),
            fold=fold if split.folds > 1 else None,
            seed=split.seed + fold,
        )
        for task, (target, name, fold) in fits(stage, project).items()
    ]
    summary = {
        "stage": stage.name,
        "targets": sorted(set(params.targets)),
        "models": sorted(params.models),
        "folds": split.folds,
    }
    folds = {task.name.partition("/")[2]: task.name for task in fitting}
    return [*fitting, Task(stage.name, entry(tiers.gather), summary, {"rows": "rows", **folds})]


def space(stage: Stage[Params], project: Project) -> dict[str, dict[str, Any]]:
    return model_space(stage)
