"""Cluster the wrong options that the same students pick."""

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.stages.data import columns

_CLUSTERS_SHOWN = 10


class Params(Settings):
    """Groups of (question, wrong option) that go together beyond what students' ability explains."""

    seed: int = Field(0, ge=0)
    """Seeds the search, and the shuffles that a topic must beat."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if "data" not in project.stages or "option" not in columns(project):
        raise stage.error("Misconceptions need a `data:` block whose answers record the option chosen.")
    publish = {f"misconceptions.{suffix}": f"{stage.name}.{suffix}" for suffix in ("csv", "html")}
    return [Task(stage.name, entry(find), stage.params.model_dump(), inputs={"data": "data"}, publish=publish)]


def find(context: Context) -> None:
    from pipeline.data.log import load_log
    from pipeline.pages.sheets import write_sheet
    from pipeline.quality.misconception_report import flat, named, overview, write_report
    from pipeline.quality.misconceptions import find_misconceptions

    log = load_log(context.inputs["data"])
    table = named(find_misconceptions(log, context.params["seed"], context.progress), log.catalog)
    write_sheet(flat(table), context.out / "misconceptions.csv")
    write_report(context.out / "misconceptions.html", table)
    clusters = overview(table)
    note = f"Clusters found: {len(clusters):,}. Topics with no more pattern than shuffled answers give none."
    context.summarise("Misconceptions", clusters[:_CLUSTERS_SHOWN], [note])
