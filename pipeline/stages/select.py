"""Tier 1: each learner ranks every feature on a sample, and their top lists are united."""

from pathlib import Path
from typing import Any

from pydantic import Field

from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task
from pipeline.files import write_json
from pipeline.stages import data
from pipeline.stages._dataset import DatasetInput, dataset_input, load_fitted, open_dataset, save_trained
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.stages._tiers import TierParams, check_tier, refuse_own_inputs, training
from pipeline.training.examples import Target
from pipeline.training.fitting import Learner
from pipeline.training.learners import Models, libraries_of
from pipeline.training.tiers import rank_features, top_features

SELECTED = "selected.json"
_QUICK: dict[str, Any] = {"rounds": 40, "learning_rate": 0.25, "patience": 10, "keep_best": False}
_RANKERS = {
    "lightgbm": _QUICK | {"num_leaves": 15, "max_bin": 31, "feature_fraction": 0.25},
    "xgboost": _QUICK | {"max_depth": 4, "max_bin": 32, "colsample_bytree": 0.25},
    "catboost": _QUICK | {"depth": 5, "border_count": 15, "rsm": 0.25, "bootstrap_type": "No"},
}


class Params(TierParams):
    models: Models = Field(_RANKERS)
    """A list of learners, or a mapping from each to its parameters."""
    top: int = Field(100, ge=1)
    """How many features each learner picks."""
    max_rows: int = Field(30_000, ge=1)
    """The size of the sample."""

    def rows_for(self, target: Target) -> int:
        return min(self.max_rows, super().rows_for(target) or self.max_rows)


def rankers(stage: Stage[Params], target: Target) -> dict[str, Path]:
    return {name: output_of(f"{stage.name}/{target}/{name}") for name in stage.params.models}


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    refuse_own_inputs(stage)
    check_tier(stage, project, data.columns(project))
    params, dataset, seed = stage.params, dataset_input(project), project.stages["split"].params.seed
    libraries = libraries_of(params.models.values(), len(params.models))
    ranking = [
        training(
            rank.task(f"{stage.name}/{target}/{name}", dataset, target, model, seed, offset, params.rows_for(target)),
            model,
            libraries,
        )
        for target, offset in params.offsets.items()
        for name, model in params.models.items()
    ]
    return [*ranking, unite.task(stage.name, {target: rankers(stage, target) for target in params.offsets}, params.top)]


@TaskFunction
def rank(
    context: Context,
    dataset: DatasetInput,
    target: Target,
    model: dict[str, Any],
    seed: int,
    offset: str | None,
    max_rows: int,
) -> None:
    learner = Learner(model, seed, context.threads)
    save_trained(rank_features(open_dataset(dataset), target, learner, offset, max_rows), context.out)


@TaskFunction
def unite(context: Context, rankers: dict[Target, dict[str, Path]], top: int) -> None:
    selected = {target: top_features(map(load_fitted, each.values()), top) for target, each in rankers.items()}
    write_json(context.out / SELECTED, selected)
