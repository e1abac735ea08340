"""The stack as the tasks after the second tier see it."""

from pathlib import Path
from typing import TypedDict

from pipeline.config.project import Project
from pipeline.files import read_json
from pipeline.stages._dataset import DatasetInput, dataset_input, load_logits, open_dataset
from pipeline.stages._tasks import output_of
from pipeline.stages._tiers import metas_of
from pipeline.training.ensemble import STACK, Choice
from pipeline.training.examples import Target
from pipeline.training.stacking import Stack

CHOICE = "choice.json"


class StackInput(TypedDict):
    """`metas` has each meta stage's output, `models` its models' names, and `regressors` each target's fitted ones."""

    dataset: DatasetInput
    metas: dict[str, Path]
    models: dict[str, list[str]]
    regressors: dict[Target, dict[str, Path]]


def regressor_task(target: Target, name: str) -> str:
    return f"{STACK}/{target}/{name}"


def stack_input(project: Project) -> StackInput:
    metas, names = metas_of(project), project.stages[STACK].params.models
    return {
        "dataset": dataset_input(project),
        "metas": {stage.name: output_of(stage.name) for stage in metas},
        "models": {stage.name: sorted(stage.params.models) for stage in metas},
        "regressors": {
            target: {name: output_of(regressor_task(target, name)) for name in names}
            for target in metas[0].params.offsets
        },
    }


def open_stacks(given: StackInput) -> dict[Target, Stack]:
    dataset, stacks = open_dataset(given["dataset"]), {}
    for target, regressors in given["regressors"].items():
        members = {
            stage: {name: load_logits(folder / target / name) for name in given["models"][stage]}
            for stage, folder in given["metas"].items()
        }
        stacks[target] = Stack(dataset, target, members, {name: load_logits(each) for name, each in regressors.items()})
    return stacks


def load_choices(folder: Path) -> dict[Target, Choice]:
    return {target: Choice(**fields) for target, fields in read_json(folder / CHOICE).items()}
