"""Tier 1: each learner ranks every feature on a sample, and their top lists are united."""

from pydantic import Field

from pipeline.config.project import Project, Stage
from pipeline.engine.task import Task, entry
from pipeline.stages._tiers import TierParams, check_tier, feature_inputs, model_task, refuse_own_inputs
from pipeline.training import tiers
from pipeline.training.learners import Models

_QUICK = {"rounds": 120, "learning_rate": 0.15, "patience": 15}


class Params(TierParams):
    models: Models = Field({"lightgbm": _QUICK, "xgboost": _QUICK, "catboost": _QUICK})
    """A list of learners, or a mapping from each to its parameters."""
    top: int = Field(100, ge=1)
    """How many features each learner picks."""
    max_rows: int = Field(60_000, ge=1)
    """The size of the sample."""


def rankers(stage: Stage[Params]) -> dict[str, tuple[str, str]]:
    """Each ranking task's target and model."""
    params = stage.params
    return {
        f"{stage.name}/{target}/{name}": (target, name)
        for target in sorted(set(params.targets))
        for name in params.models
    }


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    refuse_own_inputs(stage)
    check_tier(stage, project)
    params, inputs, seed = stage.params, feature_inputs(project), project.stages["split"].params.seed
    ranking = [
        model_task(
            task,
            entry(tiers.rank_features),
            params.models[name],
            inputs,
            target=target,
            offset=params.offset_for(target),
            max_rows=params.max_rows,
            seed=seed,
        )
        for task, (target, name) in rankers(stage).items()
    ]
    lists = {f"{target}/{name}": task for task, (target, name) in rankers(stage).items()}
    return [*ranking, Task(stage.name, entry(tiers.unite), {"top": params.top}, lists)]
