"""Cluster the wrong options that the same students pick."""

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.stages._downloads import given_or_official
from pipeline.stages.data import columns
from pipeline.tables.archives import file_of

_CLUSTERS_SHOWN = 10


class Params(Settings):
    """Groups of (question, wrong option) that go together beyond what students' ability explains."""

    seed: int = Field(0, ge=0)
    """Seeds the search, and the shuffles that a topic must beat."""
    students: bool = False
    """Name the students who are likely to hold each one, on the page and in misconceptions_students.csv."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if "data" not in project.stages or "option" not in columns(project):
        raise stage.error("Misconceptions need a `data:` block whose answers record the option chosen.")
    publish = {f"misconceptions.{suffix}": f"{stage.name}.{suffix}" for suffix in ("csv", "html")}
    publish["students.csv"] = f"{stage.name}_students.csv"
    reports = project.of_kind("quality")
    files = {"text": file_of(table)} if reports and (table := given_or_official(reports[0], project, "text")) else {}
    return [Task(stage.name, entry(find), stage.params.model_dump(), {"data": "data"}, files, publish=publish)]


def find(context: Context) -> None:
    from pipeline.data.log import load_log
    from pipeline.pages.sheets import write_sheet
    from pipeline.quality.misconception_report import flat, named, overview, write_report
    from pipeline.quality.misconceptions import find_misconceptions
    from pipeline.quality.readability import read_wording

    log = load_log(context.inputs["data"])
    options, holders = find_misconceptions(log, context.params["seed"], context.progress)
    table = named(options, log.catalog, read_wording(context.files["text"]) if "text" in context.files else None)
    holders = holders.with_columns(student=log.catalog.ids["student"].gather(holders["student"]))
    if context.params["students"]:
        write_sheet(holders, context.out / "students.csv")
    write_sheet(flat(table), context.out / "misconceptions.csv")
    write_report(context.out / "misconceptions.html", table, holders if context.params["students"] else None)
    clusters = overview(table)
    note = f"Clusters found: {len(clusters):,}. Topics with no more pattern than shuffled answers give none."
    context.summarise("Misconceptions", clusters[:_CLUSTERS_SHOWN], [note])
