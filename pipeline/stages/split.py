"""The `split:` block: which answers train, tune and are held out. Every later stage obeys it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.stages import data


class Params(Settings):
    """How labelled rows are divided."""

    by: Literal["row", "student", "time"] | None = None
    """What is kept together. The default is `row` under completion and `student` under forecast."""
    tune: float = Field(0.1, gt=0, lt=1)
    """The share that stops, calibrates and chooses models."""
    holdout: float = Field(0.1, gt=0, lt=1)
    """The share that is only reported on."""
    seed: int = Field(0, ge=0)
    """Seeds the roles, blocks and folds."""
    folds: int = Field(5, ge=1)
    """How many folds of the train rows each model is bagged over."""
    blocks: int | None = Field(None, ge=2, le=100)
    """How many blocks the train rows are cross-fitted in. The default depends on `crossfit`."""
    max_rows: int = Field(1_000_000, ge=1)
    """The most train rows that get features. Statistics still come from every row."""
    crossfit: Literal["kfold", "ordered"] | None = None
    """Whether a block's features come from all other blocks, or only from those after it."""

    @model_validator(mode="after")
    def _leaves_train(self) -> Self:
        if self.tune + self.holdout >= 1:
            raise ValueError("`tune` and `holdout` leave no rows to train on")
        return self


def split_by(project: Project) -> Literal["row", "student", "time"]:
    """`by`, with its default filled in."""
    params: Params = project.stages["split"].params
    return params.by or ("student" if project.protocol == "forecast" else "row")


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    by, forecast = split_by(project), project.protocol == "forecast"
    if by == "row" and forecast:
        raise stage.error("A split by row would train on a student's later answers. Use student or time.", "by")
    if by == "time" and "time" not in data.columns(project):
        raise stage.error("The log has no time column. Set `data.columns.time`, or split by student.", "by")
    params = stage.params.model_dump(include={"tune", "holdout", "seed"}) | {"by": by, "forecast": forecast}
    return [Task(stage.name, entry(assign), params, inputs={"data": "data"})]


def assign(context: Context) -> None:
    from pipeline.data.log import load_log, write_frame
    from pipeline.data.split import SPLIT, split_log

    log = load_log(context.inputs["data"], ["student", "time"] if context.params["by"] == "time" else ["student"])
    write_frame(split_log(log.answers, **context.params), context.out / SPLIT)
