"""A real trial's log: a row for each action given, with the follow-up results."""

import polars as pl

from pipeline.bandits.logs import LogColumns, read_trial
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.errors import UserError
from pipeline.files import write_json
from pipeline.stages.bandit_contexts import CONTEXTS
from pipeline.tables.headers import read_header


class Params(LogColumns):
    """`needs` may name a `bandit_contexts` stage, whose contexts are joined by student."""

    path: str
    """The table, relative to the YAML file."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if len(stage.needs) > 1 or any(project.stages[name].kind != "bandit_contexts" for name in stage.needs):
        raise stage.error("This stage can need only one stage, of kind `bandit_contexts`.", "needs")
    params, path = stage.params, project.root / stage.params.path
    project.watch(path)
    named = [
        *params.balance,
        params.student,
        params.round,
        None if params.probability == "uniform" else params.probability,
    ]
    try:
        read_header(
            path,
            [params.action, *params.outcomes, *params.contexts, *(params.estimate_within or ()), *filter(None, named)],
        )
    except UserError as error:
        raise stage.error(str(error), "path") from None
    inputs = {name: name for name in stage.needs}
    return [Task(stage.name, entry(read), params.model_dump(mode="json", exclude={"path"}), inputs, {"log": path})]


def read(context: Context) -> None:
    measured = [pl.read_parquet(folder / CONTEXTS, glob=False) for folder in context.inputs.values()]
    trial, notes = read_trial(context.files["log"], LogColumns.model_validate(context.params), measured)
    trial.save(context.out)
    write_json(context.out / "notes.json", notes)
