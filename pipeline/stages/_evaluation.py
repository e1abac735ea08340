"""The stages `baselines` and `metrics`, which a project with a stack gets."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from pipeline.config.project import Project
from pipeline.data.log import load_log
from pipeline.data.split import HOLDOUT
from pipeline.engine.task import Context, Task
from pipeline.files import read_json, write_json
from pipeline.stages import data, select
from pipeline.stages._dataset import load_logits, save_logits
from pipeline.stages._family import split_log
from pipeline.stages._features import SplitLog, load_blocks
from pipeline.stages._stack import StackInput, load_choices, open_stacks, stack_input
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.training.baselines import COLUMNS, Baselines, predict_baselines
from pipeline.training.ensemble import model_name
from pipeline.training.evaluation import CHOSEN, HOLDOUT_ROWS, METRICS, Tiers, describe_split, evaluate

# The test file is scored by the saved model, which holds the holdout's figures. So those come first, and apart.
ON_HOLDOUT, TEST_SCORES = "metrics/holdout", "test.json"


class _Sources(TypedDict):
    data: Path
    baselines: Path
    choices: Path
    rankers: dict[str, dict[str, Path]]


def plan(project: Project) -> list[Task]:
    stack = stack_input(project)
    rankers: dict[str, dict[str, Path]] = {target: {} for target in stack["regressors"]}
    for stage in project.of_kind("select"):
        for target in rankers.keys() & stage.params.targets:
            rankers[target] |= {
                model_name(stage.name, name): each for name, each in select.rankers(stage, target).items()
            }
    sources = _Sources(
        data=output_of("data"), baselines=output_of("baselines"), choices=output_of("stack"), rankers=rankers
    )
    about = describe_split(project.stages["split"].params, project.protocol)
    tested = output_of("predictions") if data.test_source(project) else None
    joined = write_metrics.task("metrics", output_of(ON_HOLDOUT), tested)
    return [
        fit_baselines.task("baselines", split_log(project)),
        score_holdout.task(ON_HOLDOUT, stack, sources, about),
        replace(joined, publish={METRICS: METRICS}, record=[METRICS, HOLDOUT_ROWS]),
    ]


@TaskFunction
def fit_baselines(context: Context, log: SplitLog) -> None:
    blocks = load_blocks(log)
    held = np.flatnonzero(blocks.sampled & (blocks.role == HOLDOUT))
    found = predict_baselines(load_log(log["data"], COLUMNS), blocks.train, held, blocks.protocol)
    save_logits(found.logits, context.out)
    np.save(context.out / "options.npy", found.option_shares)


@TaskFunction
def score_holdout(context: Context, stack: StackInput, sources: _Sources, about: dict[str, Any]) -> None:
    choices, targets = load_choices(sources["choices"]), {}
    for target, each in open_stacks(stack).items():
        rankers = {name: load_logits(folder)["holdout"] for name, folder in sources["rankers"][target].items()}
        targets[target] = Tiers(rankers, each, choices[target])
    baselines = Baselines(dict(load_logits(sources["baselines"])), np.load(sources["baselines"] / "options.npy"))
    found = evaluate(load_log(sources["data"], ["step"]), targets, baselines, about)
    found.save(context.out)
    table = [
        {"task": target, "model": name, "log loss": row["log_loss"], "AUC": row.get("auc"), "accuracy": row["accuracy"]}
        for target, served in found.metrics[CHOSEN].items()
        for name, row in {**found.metrics["models"][target], f"served: {served['model']}, calibrated": served}.items()
    ]
    context.summarise(f"Holdout: {len(found.rows):,} rows, {about['protocol']} protocol", table)


@TaskFunction
def write_metrics(context: Context, holdout: Path, predictions: Path | None) -> None:
    tested = read_json(predictions / TEST_SCORES) if predictions else {}
    write_json(context.out / METRICS, read_json(holdout / METRICS) | ({"test": tested} if tested else {}))
    shutil.copyfile(holdout / HOLDOUT_ROWS, context.out / HOLDOUT_ROWS)
