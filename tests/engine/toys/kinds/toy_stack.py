"""Two learners, a stack and a holdout score, with a known best point: x = 0.3 for both."""

import os
import signal
import time

from pipeline.stages.toy import meet_the_test
from pydantic import Field

from pipeline.config.params import Settings
from pipeline.engine.task import Task, entry
from pipeline.files import read_json, write_json


class Learner(Settings):
    x: float = Field(0.9, ge=0, le=1)
    fault: str = "none"


class Params(Settings):
    models: dict[str, Learner] = Field({"left": Learner(), "right": Learner()})
    folds: int = 3


def plan(stage, project):
    inputs = {name: name for name in stage.needs}
    folds = [
        Task(f"meta/correct/{name}/{fold}", entry(fit), {**model.model_dump(), "name": name, "fold": fold}, inputs)
        for name, model in stage.params.models.items()
        for fold in range(stage.params.folds)
    ]
    stack = Task("stack", entry(blend), inputs={task.name: task.name for task in folds})
    return [
        *folds,
        stack,
        Task("metrics", entry(holdout), inputs={"stack": "stack"}, publish={"metrics.json": "metrics.json"}),
    ]


def space(stage, project):
    return {f"{stage.name}.models.{name}.x": {"low": 0.0, "high": 1.0} for name in stage.params.models}


def fit(context):
    params = context.params
    meet_the_test("fit" if params["x"] == 0.9 else "trial")
    if params["fault"].startswith("raise"):
        raise RuntimeError("the learner broke")
    if params["fault"] == "hang":
        time.sleep(600)
    if params["fault"] == "kill":
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    write_json(context.out / "score.json", {"loss": 0.5 + (params["x"] - 0.3) ** 2 + params["fold"] / 100})


def blend(context):
    losses = [read_json(folder / "score.json")["loss"] for folder in context.inputs.values()]
    write_json(context.out / "score.json", {"loss": sum(losses) / len(losses)})


def holdout(context):
    meet_the_test("holdout")
    loss = read_json(context.inputs["stack"] / "score.json")["loss"]
    write_json(context.out / "metrics.json", {"chosen": {"correct": {"log_loss": loss + 0.1}}})
