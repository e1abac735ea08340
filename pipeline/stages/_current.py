"""The current model's out-of-fold logits, which new features and candidate keys are judged against."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.compiled import Array
from pipeline.config.project import Project
from pipeline.data.split import HOLDOUT
from pipeline.engine.task import Context, Task
from pipeline.files import read_json
from pipeline.stages._stack import StackInput, load_choices, open_stacks, stack_input
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.stages._tiers import metas_of, needed, training
from pipeline.stages.select import SELECTED
from pipeline.training.addition import current_logits
from pipeline.training.dataset import Dataset
from pipeline.training.ensemble import STACK
from pipeline.training.fitting import Learner

CURRENT = f"{STACK}/current"
_LOGITS = "logits.npy"


def plan_current(project: Project) -> Task:
    meta = metas_of(project)[0]
    model = meta.params.models.get("lightgbm") or next(iter(meta.params.models.values()))
    stack: StackInput = {**stack_input(project), "regressors": {"correct": {}}}
    selections = [output_of(select.name) for select in needed(meta, project, "select")]
    return training(write_logits.task(CURRENT, stack, output_of(STACK), model, meta.params.offset, selections), model)


@TaskFunction
def write_logits(
    context: Context, stack: StackInput, choice: Path, model: dict[str, Any], offset: str | None, selections: list[Path]
) -> None:
    selected = [read_json(folder / SELECTED)["correct"] for folder in selections]
    served = open_stacks(stack)["correct"], load_choices(choice)["correct"]
    np.save(context.out / _LOGITS, current_logits(*served, Learner(model, 0, context.threads), offset, selected))


def load_current(folder: Path, dataset: Dataset) -> tuple[Array, Array]:
    """The positions of the train and tune rows in the dataset, and their logits."""
    return np.flatnonzero(dataset.rows["role"].to_numpy() != HOLDOUT), np.load(folder / _LOGITS)
