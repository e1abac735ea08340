"""The stage `model`, which gathers what is served into one folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from pipeline.config.project import Project
from pipeline.data.log import load_log
from pipeline.data.rows import RowReader
from pipeline.engine.task import Context, Task
from pipeline.folders import seal
from pipeline.stages import meta
from pipeline.stages._dataset import DatasetInput, load_fitted, open_dataset
from pipeline.stages._evaluation import ON_HOLDOUT
from pipeline.stages._family import feature_stages, split_log, stage_inputs, with_sources
from pipeline.stages._features import SplitLog, StageInput, final_state, load_blocks, load_stages
from pipeline.stages._stack import load_choices, stack_input
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.stages._tiers import resolved_config
from pipeline.training.ensemble import Ensemble
from pipeline.training.evaluation import Evaluation
from pipeline.training.examples import Target
from pipeline.training.model import TrainedModel, columns_read
from pipeline.training.saving import save_model
from pipeline.training.stacking import each_model

MODEL = "model"


class _Learners(TypedDict):
    """Each target's folds by meta stage and model, its regressors, and the output of the stack's choice."""

    folds: dict[Target, dict[str, dict[str, list[Path]]]]
    regressors: dict[Target, dict[str, Path]]
    choices: Path


def plan(project: Project) -> list[Task]:
    stack, stages = stack_input(project), feature_stages(project)
    task = assemble.task(
        MODEL,
        split_log(project),
        stage_inputs(stages, project, computed=stages, refitted=stages),
        stack["dataset"],
        _Learners(folds=meta.stacked_folds(project), regressors=stack["regressors"], choices=output_of("stack")),
        output_of(ON_HOLDOUT),
        resolved_config(project),
    )
    return [replace(with_sources(task, stages, project), publish={MODEL: MODEL})]


@TaskFunction
def assemble(
    context: Context,
    log: SplitLog,
    stages: list[StageInput],
    dataset: DatasetInput,
    learners: _Learners,
    holdout: Path,
    config: dict[str, Any],
) -> None:
    ensembles, blocks = {}, load_blocks(log)
    for target, choice in load_choices(learners["choices"]).items():
        members = each_model(learners["folds"][target], lambda folds: list(map(load_fitted, folds)))
        regressors = {name: load_fitted(folder) for name, folder in learners["regressors"][target].items()}
        ensembles[target] = Ensemble.serving(choice, members, regressors)
    model = TrainedModel(
        blocks.protocol,
        config,
        int(blocks.train.sum()),
        load_log(log["data"]).answers,
        RowReader.load(log["data"]),
        load_stages(context, stages),
        {stage["name"]: final_state(stage) for stage in stages},
        ensembles,
        columns_read(ensembles, open_dataset(dataset)),
        Evaluation.load(holdout).abridged(),
    )
    save_model(model, context.out / MODEL)
    seal(context.out / MODEL)
