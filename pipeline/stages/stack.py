"""Tier 3: regressors on the meta-features, blended and calibrated.

A project with a stack is also evaluated, saved, used on its test file and reported on. Each of those has its planner.
"""

from dataclasses import asdict
from typing import Any

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task
from pipeline.files import write_json
from pipeline.stages import _evaluation, _model, _predictions, _report
from pipeline.stages._dataset import SCORE, plan_dataset, save_trained
from pipeline.stages._stack import CHOICE, StackInput, open_stacks, regressor_task, stack_input
from pipeline.stages._tasks import TaskFunction
from pipeline.stages._tiers import metas_of, model_space, needed, refuse_own_inputs, training
from pipeline.training.ensemble import STACK
from pipeline.training.examples import Target
from pipeline.training.fitting import Learner
from pipeline.training.learners import Models

_SHALLOW = {
    "num_leaves": 4,
    "learning_rate": 0.1,
    "patience": 10,
    "feature_fraction": 0.7,
    "min_data_in_leaf": 500,
    "rounds": 300,
}
# The models' logits are nearly equal, and a firm penalty would hide the small differences that the stack learns from.
_REGRESSORS: dict[str, dict[str, Any]] = {"linear": {"penalty": 3}, "ridge": {"alpha": 3}, "lightgbm": _SHALLOW}


class Params(Settings):
    models: Models = Field(_REGRESSORS)
    """The regressors. With none, the choice is among the meta tier's models, their average and the latent model."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    check_stack(stage, project)
    stack, offsets = stack_input(project), metas_of(project)[0].params.offsets
    seed = project.stages["split"].params.seed
    regressors = [
        training(fit.task(regressor_task(target, name), {**stack, "regressors": {target: {}}}, model, seed), model)
        for target in offsets
        for name, model in stage.params.models.items()
    ]
    planners = (_evaluation.plan, _model.plan, _predictions.plan, _report.plan)
    following = [task for planner in planners for task in planner(project)]
    return [*plan_dataset(project), *regressors, choose.task(stage.name, stack, offsets), *following]


@TaskFunction
def fit(context: Context, stack: StackInput, model: dict[str, Any], seed: int) -> None:
    (opened,) = open_stacks(stack).values()
    save_trained(opened.fit_regressor(Learner(model, seed, context.threads)), context.out)


@TaskFunction
def choose(context: Context, stack: StackInput, offsets: dict[Target, str | None]) -> None:
    """Leave each target's choice, and the tune loss that sweeps minimise."""
    stacks = open_stacks(stack)
    choices = {target: each.choose(offsets[target]) for target, each in stacks.items()}
    write_json(context.out / CHOICE, {target: asdict(choice) for target, choice in choices.items()})
    write_json(context.out / SCORE, {"loss": sum(stacks[target].tune_loss(each) for target, each in choices.items())})


def space(stage: Stage[Params], project: Project) -> dict[str, dict[str, Any]]:
    return {path: span for path, span in model_space(stage).items() if ".lightgbm." not in path}


def check_stack(stage: Stage[Params], project: Project) -> None:
    refuse_own_inputs(stage)
    metas = needed(stage, project, "meta")
    if stage.name != STACK or len(project.of_kind("stack")) > 1:
        raise stage.error("A project has one stage of kind `stack`, and its name is `stack`.")
    if not metas:
        raise stage.error("Name at least one stage of kind `meta` in `needs`.", "needs")
    if "split" not in project.stages:
        raise stage.error("Training needs `data:` and `split:` blocks at the top of the file.")
    for other in metas:
        if set(other.params.targets) != set(metas[0].params.targets):
            raise other.error(f"Stacked stages share their targets, but '{metas[0].name}' has others.", "targets")
    if stage.params.models and project.stages["split"].params.folds == 1:
        raise stage.error(
            "Regressors learn from out-of-fold predictions. Set `models: []`, or `split.folds` to 2 or more.", "models"
        )
