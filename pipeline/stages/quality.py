"""Rank questions by quality, flag their faults, and score the rankings against experts."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.files import write_json, write_zip
from pipeline.quality.images import has_detector, image_folder, images_in
from pipeline.stages._downloads import given_or_official
from pipeline.stages._files import hand_over, received
from pipeline.stages._items import FEW_ANSWERS, dif_column, few_answers, items_task
from pipeline.tables.archives import file_of

_OFFICIAL = "test_data/quality_response_remapped_public.csv"
_TEXT = "text.parquet"
_SHEETS = {
    "students": "student_scores.csv",
    "scale": "test_information.csv",
    "curves": "item_curves.csv",
    "levels": "item_levels.csv",
    "dif": "dif.csv",
}
_FILES = ("question_ranking.csv", "submission_task_3.zip", "option_curves.csv", "quality.json", "quality.html")


class Params(Settings):
    """The challenge's Task 3, and an item report for teachers."""

    aggregates: str | None = None
    """A table with a row of totals for each question. The default is to use the answers of the `data:` block."""
    ranking: Literal["default", "aidemy", "tal", "sydney"] = "default"
    """Which one is `ranking` in question_ranking.csv and the submission. The others are listed beside it."""
    pairs: str | None = None
    """Experts' judgments: `left`, `right`, and a column of 1 or 2 for each expert. The default is the Eedi download's
    public file, if there is one."""
    text: str | None = None
    """A table of question ids and their wording, for the report and Aidemy's readability signal. The default is the
    text in the `data:` block, if it has any."""
    images: str | None = None
    """For that signal: a folder or zip of images named by question id. It needs the `ocr` extra."""
    few_answers: int = Field(FEW_ANSWERS, ge=1)
    """A question with fewer answers is flagged."""
    dif: str | None = None
    """Compare each question across the groups in this column: `gender`, `premium`, `group`, or one of `data.keys`."""

    @model_validator(mode="after")
    def _one_source_of_text(self) -> Self:
        if self.text and self.images:
            raise ValueError("give either 'text' or 'images', not both")
        if self.dif and self.aggregates:
            raise ValueError("'dif' needs each student's answers, which 'aggregates' does not hold")
        return self


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if project.of_kind("quality")[0] is not stage:
        raise stage.error("A project has one `quality` stage, which makes every ranking.")
    own = _analysed_by(stage, project)
    items, text = _items_task(own, project), _text_task(stage, project)
    pairs = given_or_official(stage, project, "pairs", "" if stage.params.aggregates else _OFFICIAL)
    given = hand_over({"pairs": pairs} if pairs else {})
    few = stage.params.few_answers if stage.params.aggregates else few_answers(own, project)
    params = {"ranking": stage.params.ranking, "few_answers": few, **given.params}
    params["dif_withheld"] = bool(stage.params.dif and not dif_column(stage, project))
    inputs = {"items": items.name} | ({"text": text.name} if text else {})
    publish = {file: file for file in (*_FILES, *_SHEETS.values())}
    tasks = [*([items] if own is stage else []), *([text] if text else [])]
    return [*tasks, Task(stage.name, entry(rank), params, inputs, given.files, publish=publish)]


def _analysed_by(stage: Stage[Params], project: Project) -> Stage[Any]:
    """The bank in `needs`, or else the first, whose analysis the report shows. With none it is the stage itself."""
    banks = [] if stage.params.aggregates else project.of_kind("bank")
    return [*(bank for bank in banks if bank.name in stage.needs), *banks, stage][0]


def _items_task(stage: Stage[Any], project: Project) -> Task:
    if stage.kind == "quality" and (table := given_or_official(stage, project, "aggregates")):
        return Task(f"{stage.name}/items", entry(gather), files={"aggregates": file_of(table)})
    if "data" not in project.stages:
        raise stage.error("Give `aggregates`, or add a `data:` block of answers.")
    return items_task(stage, project)


def _text_task(stage: Stage[Params], project: Project) -> Task | None:
    name = f"{stage.name}/text"
    if table := given_or_official(stage, project, "text"):
        return Task(name, entry(measure_wording), files={"text": file_of(table)})
    if stage.params.images is None:
        return None
    if not has_detector():
        raise stage.error("Finding text in images needs the `ocr` extra: pip install '.[ocr]'.", "images")
    path = project.root / Path(stage.params.images).expanduser()
    if (folder := image_folder(path)) is None:
        raise stage.error(f"{path} is not a folder or zip of images.", "images")
    project.watch(file_of(folder))
    given = hand_over(images_in(folder))
    return Task(name, entry(measure_images), given.params, files=given.files)


def gather(context: Context) -> None:
    import numpy as np

    from pipeline.quality.aggregates import read_aggregates
    from pipeline.quality.analysis import Analysis

    Analysis(read_aggregates(context.files["aggregates"]), np.empty((0, 0)), {}).save(context.out)


def measure_wording(context: Context) -> None:
    from pipeline.quality.readability import read_wording, with_lengths

    with_lengths(read_wording(context.files["text"])).write_parquet(context.out / _TEXT)


def measure_images(context: Context) -> None:
    import polars as pl

    from pipeline.quality.readability import text_shares

    questions, shares = list(context.files), []
    for share in text_shares((received(context, question) for question in questions), context.threads):
        shares.append(share)
        context.progress(len(shares), len(questions))
    pl.DataFrame({"question": questions, "text": shares}).write_parquet(context.out / _TEXT)


def rank(context: Context) -> None:
    import polars as pl

    from pipeline.pages.sheets import write_sheet
    from pipeline.quality.analysis import Analysis
    from pipeline.quality.experts import read_pairs
    from pipeline.quality.flags import find_flags
    from pipeline.quality.readability import with_text
    from pipeline.quality.report import curve_table, headlines, write_report
    from pipeline.quality.results import Results, score_rows

    out, params, analysis = context.out, context.params, Analysis.load(context.inputs["items"])
    text = pl.read_parquet(context.inputs["text"] / _TEXT, glob=False) if "text" in context.inputs else None
    evidence = replace(analysis.evidence, table=with_text(analysis.evidence.table, text))
    questions = evidence.table["question"].to_list()
    pairs = read_pairs(received(context, "pairs"), questions) if "pairs" in context.files else None
    results = Results.of(find_flags(evidence, params["few_answers"]), params["ranking"])
    table, scores = results.table(), results.scores(pairs)
    write_sheet(table.sort("ranking"), out / "question_ranking.csv")
    write_zip(out / "submission_task_3.zip", table.select("QuestionId", "ranking").write_csv())
    if evidence.by_band.size:
        write_sheet(curve_table(evidence), out / "option_curves.csv")
    for name, sheet in analysis.tables.items():
        if name in _SHEETS and sheet.height:
            write_sheet(sheet, out / _SHEETS[name])
    summary = analysis.tables["summary"].row(0, named=True) if analysis.tables else {}
    write_json(out / "quality.json", scores | summary)
    rows, notes = score_rows(scores), list(results.notes(scores))
    first = list(headlines(results, analysis.tables, params["dif_withheld"]))
    write_report(out / "quality.html", results, analysis.tables, first, rows, notes)
    context.summarise("Question quality", rows, first + notes)
