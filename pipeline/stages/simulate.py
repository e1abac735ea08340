"""A simulated log in the Eedi layout, for `data: {needs: [simulate]}`."""

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry


class Params(Settings):
    """A seeded school system whose true probabilities are known."""

    answers: int = Field(100_000, ge=600, le=100_000_000)
    """How many training answers. An eighth as many are made to predict."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same log."""
    order_effect: float = Field(0.5, ge=0, le=10)
    """How much a wrong answer raises the log odds of the same misconception in the next question."""
    signals: bool = False
    """Add each answer's `ResponseTime` and `Hints`, to list under `data.signals`."""
    text: bool = False
    """Add each question's `QuestionText`, which hints at its difficulty."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    return [Task(stage.name, entry(make), stage.params.model_dump())]


def make(context: Context) -> None:
    from pipeline.data.simulate import simulate

    simulate(**context.params).write(context.out)
