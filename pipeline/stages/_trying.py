"""The task behind `try-feature`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.config.project import Project, Stage
from pipeline.data.log import Log
from pipeline.engine.task import Context, Task
from pipeline.featurize import nested
from pipeline.featurize.crossfit import Crossfit
from pipeline.featurize.stage import FeatureStage
from pipeline.files import write_json
from pipeline.report.tried import describe
from pipeline.stages._current import CURRENT, load_current
from pipeline.stages._dataset import DatasetInput, dataset_input, open_dataset
from pipeline.stages._family import audit_task, chain_of, family_of, split_log, stage_inputs, with_sources
from pipeline.stages._features import FEATURES, SplitLog, StageInput, open_crossfit
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.training.addition import Addition, boost, lookalikes
from pipeline.training.dataset import Dataset
from pipeline.training.examples import inputs_for
from pipeline.training.learners import module_name

TRIED = "tried.json"
_COMPARED_ROWS = 5000


def plan_trial(stage: Stage[Any], project: Project, current: Project) -> list[Task]:
    """The audit of `stage`, and then the task that sets it against `current`, which is `project` without it."""
    chain, log = chain_of(stage, project), split_log(project)
    label_free = not any(family_of(link, project).uses_labels for link in chain)
    # Under K-fold the stage's usual columns cannot be cross-validated on, so the task makes its own.
    computed = chain if label_free or log["blocks"]["ordered"] else chain[:-1]
    stages, audit = stage_inputs(chain, project, computed), audit_task(stage, project)
    task = judge.task(f"{stage.name}/tried", log, stages, label_free, dataset_input(current), output_of(CURRENT))
    task = replace(task, after=[audit.name], modules=[module_name("lightgbm")])
    return [audit, with_sources(task, chain, project)]


@TaskFunction
def judge(
    context: Context, log: SplitLog, stages: list[StageInput], label_free: bool, dataset: DatasetInput, current: Path
) -> None:
    crossfit, opened, computed = open_crossfit(context, log, stages), open_dataset(dataset), stages[-1]["computed"]
    usual = pl.read_parquet(computed / FEATURES, glob=False) if computed else None
    if usual is None:
        crossfit.calibrate()
    some = opened.positions("correct", "tune", _COMPARED_ROWS)
    sample = _on_tune(crossfit, opened.rows["at"].to_numpy()[some]) if usual is None else [each[some] for each in usual]
    given = _given_to_learners(list(sample), crossfit.stage, opened)
    alike = lookalikes(given, opened.features(inputs_for("correct", opened.stage_of), some))
    positions, logits = load_current(current, opened)
    rows, addition = opened.rows[positions], Addition(np.arange(len(logits)), logits, logits, {})
    if names := [name for name in given.columns if name not in alike or not alike[name].same]:
        new = nested.lay_out(crossfit, usual, label_free).select(names)
        known = opened.features([alike[name].column for name in names if name in alike], positions)
        addition = boost(new, known, rows, logits, context.threads)
    found = describe(addition, rows[addition.rows], Log(crossfit.log, crossfit.common.catalog), crossfit.blocks)
    write_json(context.out / TRIED, found | {"like": {name: each._asdict() for name, each in alike.items()}})


def _on_tune(crossfit: Crossfit, at: Array) -> pl.DataFrame:
    """The columns that a run would give these tune rows."""
    wanted = np.zeros(len(crossfit.log), bool)
    wanted[at] = True
    return crossfit.run(replace(crossfit.blocks.held_out_pass(), wanted=wanted))


def _given_to_learners(columns: list[pl.Series], stage: FeatureStage, dataset: Dataset) -> pl.DataFrame:
    """What a run would refuse is refused here too."""
    for name in (each.name for each in columns if each.name in dataset.stage_of):
        raise stage.family.error(f"it makes a column '{name}', and so does '{dataset.stage_of[name]}'. Rename it.")
    if not (names := inputs_for("correct", (each.name for each in columns))):
        raise stage.family.error("it makes no column that the learners are given, so there is nothing to try.")
    return pl.DataFrame([each for each in columns if each.name in names])
