"""Tier 3: regressors on the meta-features, blended and calibrated.

It also plans what a trained project needs around the tiers, as the stages `rows`, `columns`, `baselines`, `metrics`,
`model` and `predictions`.
"""

from dataclasses import replace
from typing import Any

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Task, entry
from pipeline.stages import data, meta, select
from pipeline.stages._family import blocks_of, feature_stages, final_of, node_task
from pipeline.stages._report import report_task
from pipeline.stages._tiers import feature_inputs, model_space, model_task, needed, refuse_own_inputs
from pipeline.stages.split import split_by
from pipeline.training import baselines, described, evaluation, predictions, saving, stacking
from pipeline.training.fitting import MODEL
from pipeline.training.learners import Models, module_name

_SHALLOW = {"num_leaves": 4, "learning_rate": 0.05, "feature_fraction": 0.7, "min_data_in_leaf": 500, "rounds": 300}
# The models' logits are nearly equal, and a firm penalty would hide the small differences that the stack learns from.
_REGRESSORS: dict[str, dict[str, Any]] = {"linear": {"penalty": 3}, "ridge": {"alpha": 3}, "lightgbm": _SHALLOW}
_LOG = {"data": "data", "split": "split"}


class Params(Settings):
    models: Models = Field(_REGRESSORS)
    """The regressors. With none, the choice is among the meta tier's models, their average and the latent model."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    _check(stage, project)
    metas, split = needed(stage, project, "meta"), project.stages["split"].params
    targets = sorted(set(metas[0].params.targets))
    inputs = feature_inputs(project) | {f"meta/{other.name}": other.name for other in metas}
    regressors = {
        f"regressor/{target}/{name}": model_task(
            f"{stage.name}/{target}/{name}",
            entry(stacking.fit_regressor),
            model,
            inputs,
            target=target,
            seed=split.seed,
        )
        for target in targets
        for name, model in stage.params.models.items()
    }
    stacked = {alias: task.name for alias, task in regressors.items()}
    offsets = {target: metas[0].params.offset_for(target) for target in targets}
    blocks = {"blocks": blocks_of(project)}
    return [
        Task("rows", entry(described.list_rows), blocks | {"folds": split.folds}, _LOG),
        node_task("columns", entry(described.check_columns), feature_stages(project), project, feature_inputs(project)),
        *regressors.values(),
        Task(stage.name, entry(stacking.choose), {"offsets": offsets}, inputs | stacked),
        Task("baselines", entry(baselines.predict_holdout), blocks, _LOG),
        _metrics(stage, project, inputs | stacked),
        _model(stage, project, stacked),
        *_predictions(stage, project),
        report_task(project, feature_inputs(project)),
    ]


def space(stage: Stage[Params], project: Project) -> dict[str, dict[str, Any]]:
    return {path: span for path, span in model_space(stage).items() if ".lightgbm." not in path}


def _check(stage: Stage[Params], project: Project) -> None:
    refuse_own_inputs(stage)
    metas = needed(stage, project, "meta")
    if stage.name != stacking.STACK or len(project.of_kind("stack")) > 1:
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


def _metrics(stage: Stage[Params], project: Project, inputs: dict[str, str]) -> Task:
    selects = project.of_kind("select")
    rankers = {
        f"ranker/{target}/{other.name}.{name}": task
        for other in selects
        for task, (target, name) in select.rankers(other).items()
    }
    split = project.stages["split"].params.model_dump(include={"tune", "holdout", "seed"}) | {"by": split_by(project)}
    return Task(
        "metrics",
        entry(evaluation.evaluate),
        {"protocol": project.protocol, "split": split, "selects": [other.name for other in selects]},
        inputs | rankers | {"data": "data", "stack": stage.name, "baselines": "baselines"},
        publish={evaluation.METRICS: evaluation.METRICS},
        record=[evaluation.METRICS, evaluation.HOLDOUT_ROWS],
    )


def _model(stage: Stage[Params], project: Project, stacked: dict[str, str]) -> Task:
    features, metas = feature_stages(project), needed(stage, project, "meta")
    finals = {f"final/{other.name}": name for other in features if (name := final_of(other, project))}
    folds = {
        f"fold/{target}/{other.name}/{name}/{fold}": task
        for other in metas
        for task, (target, name, fold) in meta.fits(other, project).items()
    }
    inputs = feature_inputs(project) | finals | folds | stacked | {"stack": stage.name}
    task = node_task(MODEL, entry(saving.save_model), features, project, inputs)
    trained = [*features, *project.of_kind("select"), *metas, stage, project.stages["split"]]
    config = {
        other.name: {"kind": other.kind, "needs": sorted(other.needs), **other.params.model_dump(mode="json")}
        for other in trained
    }
    return replace(task, params={**task.params, "protocol": project.protocol, "config": config}, publish={MODEL: MODEL})


def _predictions(stage: Stage[Params], project: Project) -> list[Task]:
    if not (test := data.test_source(project)):
        return []
    models = [model for other in (stage, *needed(stage, project, "meta")) for model in other.params.models.values()]
    files = [predictions.PREDICTIONS, *(f"{name}.zip" for name in predictions.SUBMISSIONS.values())]
    task = Task(
        "predictions",
        entry(predictions.predict_test),
        {**test.params, "submissions": data.is_eedi(project)},
        {**test.inputs, "model": MODEL},
        test.files,
        sources=node_task("", "", feature_stages(project), project, {}).sources,
        modules=sorted({module_name(model["learner"]) for model in models}),
        publish={name: name for name in files},
    )
    return [task]
