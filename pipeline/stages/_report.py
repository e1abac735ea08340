"""The stage `report`, which a project with a stack gets. It comes last, to show every stage's time."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from pipeline.config.project import Project
from pipeline.data.log import load_log
from pipeline.data.split import load_split
from pipeline.engine.task import Context, Task
from pipeline.files import read_json
from pipeline.stages import meta
from pipeline.stages._dataset import DatasetInput, dataset_input, load_fitted, open_dataset
from pipeline.stages._stack import load_choices
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.stages._tiers import metas_of
from pipeline.training.evaluation import Evaluation
from pipeline.training.examples import Target

REPORT = "report.html"


class _Results(TypedDict):
    data: Path
    split: Path
    stack: Path
    metrics: Path
    fits: dict[Target, list[Path]]


def plan(project: Project) -> list[Task]:
    fits = {
        target: [fold for models in stages.values() for folds in models.values() for fold in folds]
        for target, stages in meta.stacked_folds(project).items()
    }
    results = _Results(
        data=output_of("data"),
        split=output_of("split"),
        stack=output_of("stack"),
        metrics=output_of("metrics"),
        fits=fits,
    )
    about = {
        "simulated": _simulated(project),
        "demographics": project.demographics,
        "folds": project.stages["split"].params.folds,
        "offsets": metas_of(project)[0].params.offsets,
    }
    return [
        replace(write.task("report", dataset_input(project), results, about), publish={REPORT: REPORT}, after=["model"])
    ]


def _simulated(project: Project) -> bool:
    """Whether the log comes from a `simulate` stage, or from a folder that the command of that name wrote."""
    if not isinstance(answers := project.stages["data"].params.answers, str):
        return answers is None
    truth = project.root / Path(answers).expanduser() / "truth" / "misconceptions.parquet"
    project.watch(truth)
    return truth.is_file()


@TaskFunction
def write(context: Context, dataset: DatasetInput, results: _Results, about: dict[str, Any]) -> None:
    from pipeline.report.importance import importance
    from pipeline.report.page import LOG_COLUMNS, write_report

    stage_of, seconds = open_dataset(dataset).stage_of, defaultdict[str, float](float)
    for task, spent in context.timings.items():
        seconds[task.partition("/")[0]] += spent
    write_report(
        context.out / REPORT,
        Evaluation.load(results["metrics"]),
        load_choices(results["stack"]),
        load_log(results["data"], LOG_COLUMNS),
        load_split(results["split"])["role"].to_numpy(),
        read_json(results["data"] / "notes.json"),
        importances={
            target: importance((load_fitted(fold).importance for fold in folds), stage_of)
            for target, folds in results["fits"].items()
        },
        seconds=sorted(seconds.items(), key=lambda pair: -pair[1]),
        **about,
    )
