"""The `split:` block: which answers train, tune and are held out. Every later stage obeys it."""

from pipeline.config.project import Project, Stage
from pipeline.data.copies import COLUMNS
from pipeline.data.log import load_catalog, load_log, write_frame
from pipeline.data.split import SPLIT, By, SplitSettings, split_log
from pipeline.engine.task import Context, Task, entry
from pipeline.stages import data

Params = SplitSettings


def split_by(project: Project) -> By:
    """`by`, with its default filled in."""
    params: Params = project.stages["split"].params
    return params.resolved_by(project.protocol)


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if refusal := stage.params.refusal(project.protocol, "time" in data.columns(project)):
        raise stage.error(refusal, "by")
    settings = stage.params.model_dump(include={"tune", "holdout", "seed", "new_questions"}) | {"by": split_by(project)}
    params = {"settings": settings, "protocol": project.protocol}
    return [Task(stage.name, entry(assign), params, inputs={"data": "data"})]


def assign(context: Context) -> None:
    settings = SplitSettings(**context.params["settings"])
    columns = [*COLUMNS, *load_catalog(context.inputs["data"]).signals, *["time"] * (settings.by == "time")]
    log = load_log(context.inputs["data"], columns)
    split = split_log(log, settings, context.params["protocol"])
    write_frame(split.frame, context.out / SPLIT)
    if split.notes:
        context.summarise("Split", notes=split.notes)
