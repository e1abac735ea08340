"""The item analysis that a project's `quality` and `bank` stages share, so that they give one verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.errors import nearest
from pipeline.stages._downloads import given_or_official
from pipeline.stages.data import column_map
from pipeline.tables.archives import file_of

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.catalog import Catalog
    from pipeline.quality.analysis import Analysis

FEW_ANSWERS = 30
_GROUPS = ("gender", "premium", "group")


def items_task(stage: Stage[Any], project: Project) -> Task:
    """The analysis for a `bank` stage, or for the `quality` stage of a project that has no bank."""
    params, files = {}, {}
    if stage.kind == "bank":
        # Only what differs from the defaults, so that adding a plain bank to a project reuses its analysis.
        params = stage.params.model_dump(include={"topics", "guess"}, exclude_defaults=True)
        if anchor := given_or_official(stage, project, "anchor"):
            files = {"anchor": file_of(anchor)}
    for report in _reports(project):
        params["dif"] = dif_column(report, project)
    return Task(f"{stage.name}/items", entry(run), params, inputs={"data": "data"}, files=files)


def few_answers(stage: Stage[Any], project: Project) -> int:
    """The setting holds for the report and the bank alike. If both change it, the larger holds."""
    changed = {each.params.few_answers for each in (stage, *_reports(project))} - {FEW_ANSWERS}
    return int(max(changed, default=FEW_ANSWERS))


def dif_column(stage: Stage[Any], project: Project) -> str | None:
    """The column whose groups are compared. Without demographics, only classes may be."""
    name: str | None = stage.params.dif
    if name is None or (not project.demographics and name != "group"):
        return None
    known = column_map(project)
    if name not in (groups := [*(each for each in _GROUPS if each in known.columns), *known.keys]):
        hint = nearest(name, groups) if groups else ""
        raise stage.error(f"The log has no groups called '{name}'. List its column under `data.keys`. {hint}", "dif")
    return name


def _reports(project: Project) -> list[Stage[Any]]:
    return [stage for stage in project.of_kind("quality") if not stage.params.aggregates]


def run(context: Context) -> None:
    from pipeline.data.attempts import first_attempts
    from pipeline.data.log import load_log

    log = load_log(context.inputs["data"])
    analysed(first_attempts(log.answers), log.catalog, context.params, context.files).save(context.out)


def analysed(
    rows: "pl.DataFrame", catalog: "Catalog", params: Mapping[str, Any], files: Mapping[str, Path]
) -> "Analysis":
    from pipeline.adaptive.building import sound_questions
    from pipeline.adaptive.exchange import open_bank
    from pipeline.quality.analysis import analyse

    anchors = sound_questions(open_bank(files["anchor"])) if "anchor" in files else None
    return analyse(rows, catalog, **params, anchors=anchors)
