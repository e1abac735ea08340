"""The `split:` block: which answers train, tune and are held out. Every later stage obeys it."""

from pathlib import Path
from typing import Any

from pipeline.config.project import Project, Stage
from pipeline.data.copies import COLUMNS
from pipeline.data.log import load_catalog, load_log, write_frame
from pipeline.data.split import SPLIT, SplitSettings, split_log
from pipeline.engine.task import Context, Task
from pipeline.stages import data
from pipeline.stages._tasks import TaskFunction, output_of

Params = SplitSettings


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if refusal := stage.params.refusal(project.protocol, "time" in data.columns(project)):
        raise stage.error(refusal, "by")
    settings = stage.params.model_dump(include={"tune", "holdout", "seed", "new_questions"})
    by = stage.params.resolved_by(project.protocol)
    return [assign.task(stage.name, output_of("data"), settings | {"by": by}, project.protocol)]


@TaskFunction
def assign(context: Context, folder: Path, settings: dict[str, Any], protocol: str) -> None:
    log = load_log(folder, [*COLUMNS, *load_catalog(folder).signals, *["time"] * (settings["by"] == "time")])
    split = split_log(log, SplitSettings(**settings), protocol)
    write_frame(split.frame, context.out / SPLIT)
    if split.notes:
        context.summarise("Split", notes=split.notes)
