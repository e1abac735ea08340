"""Tier 2: models on the selected features give out-of-fold predictions, and summaries of those."""

from itertools import product
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field

from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task
from pipeline.files import read_json, write_json
from pipeline.stages import data
from pipeline.stages._dataset import (
    SCORE,
    DatasetInput,
    dataset_input,
    load_logits,
    open_dataset,
    save_logits,
    save_trained,
)
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.stages._tiers import TierParams, check_tier, metas_of, model_space, needed, training
from pipeline.stages.select import SELECTED
from pipeline.training.examples import Target
from pipeline.training.fitting import Learner
from pipeline.training.learners import Models, libraries_of
from pipeline.training.metrics import log_loss
from pipeline.training.tiers import fit_fold, join_folds


class Params(TierParams):
    models: Models = Field({name: {} for name in ("lightgbm", "xgboost", "catboost", "mlp", "linear")})
    """A list of learners, or a mapping from each to its parameters. `learner:` lets one appear under several names."""


def folds_of(stage: Stage[Params], target: Target, project: Project) -> dict[str, list[Path]]:
    """Each model's fitted folds."""
    folds = range(project.stages["split"].params.folds)
    return {name: [output_of(_task(stage, target, name, fold)) for fold in folds] for name in stage.params.models}


def stacked_folds(project: Project) -> dict[Target, dict[str, dict[str, list[Path]]]]:
    """The same for each target and each meta stage that is stacked."""
    metas = metas_of(project)
    return {each: {stage.name: folds_of(stage, each, project) for stage in metas} for each in metas[0].params.offsets}


def _task(stage: Stage[Params], target: Target, model: str, fold: int) -> str:
    return f"{stage.name}/{target}/{model}/{fold}"


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    check_tier(stage, project, data.columns(project))
    params, split, dataset, tasks = stage.params, project.stages["split"].params, dataset_input(project), []
    libraries = libraries_of(params.models.values(), len(params.models) * split.folds)
    selections = [output_of(select.name) for select in needed(stage, project, "select")]
    for (target, offset), (name, model), fold in product(
        params.offsets.items(), params.models.items(), range(split.folds)
    ):
        left_out = fold if split.folds > 1 else None
        learning = (model, split.seed + fold, offset, selections, left_out, params.rows_for(target))
        task = fit.task(_task(stage, target, name, fold), dataset, target, *learning)
        tasks.append(training(task, model, libraries))
    folds = {target: folds_of(stage, target, project) for target in params.offsets}
    return [*tasks, join.task(stage.name, {"rows": dataset["rows"], "features": {}}, folds)]


@TaskFunction
def fit(
    context: Context,
    dataset: DatasetInput,
    target: Target,
    model: dict[str, Any],
    seed: int,
    offset: str | None,
    selections: list[Path],
    fold: int | None,
    max_rows: int | None,
) -> None:
    """Fit one fold of one model, and leave the tune loss that sweeps prune on."""
    opened, selected = open_dataset(dataset), [read_json(folder / SELECTED)[target] for folder in selections]
    trained = fit_fold(opened, target, Learner(model, seed, context.threads), offset, selected, fold, max_rows)
    save_trained(trained, context.out)
    tune = opened.examples(target, pl.DataFrame(), opened.positions(target, "tune"))
    write_json(context.out / SCORE, {"loss": log_loss(tune.y, trained.logits["tune"])})


@TaskFunction
def join(context: Context, dataset: DatasetInput, folds: dict[Target, dict[str, list[Path]]]) -> None:
    opened = open_dataset(dataset)
    for target, models in folds.items():
        for name, folders in models.items():
            save_logits(join_folds(opened, target, list(map(load_logits, folders))), context.out / target / name)


def space(stage: Stage[Params], project: Project) -> dict[str, dict[str, Any]]:
    return model_space(stage)
