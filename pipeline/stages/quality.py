"""Rank questions by quality, flag their faults, and score the rankings against experts."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.errors import UserError
from pipeline.files import write_json, write_zip
from pipeline.quality.images import has_detector, image_folder, images_in
from pipeline.stages._downloads import given_or_official
from pipeline.stages._files import hand_over, received
from pipeline.tables.archives import file_of

_OFFICIAL = "test_data/quality_response_remapped_public.csv"
_TEXT = "text.parquet"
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
    """A table of question ids and their wording, for Aidemy's readability signal."""
    images: str | None = None
    """For the same signal: a folder or zip of images named by question id. It needs the `ocr` extra."""
    few_answers: int = Field(30, ge=1)
    """A question with fewer answers is flagged."""

    @model_validator(mode="after")
    def _one_source_of_text(self) -> Self:
        if self.text and self.images:
            raise ValueError("give either 'text' or 'images', not both")
        return self


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if project.of_kind("quality")[0] is not stage:
        raise stage.error("A project has one `quality` stage, which makes every ranking.")
    parts = {"evidence": _evidence_task(stage, project), "text": _text_task(stage, project)}
    tasks = {alias: task for alias, task in parts.items() if task}
    pairs = given_or_official(stage, project, "pairs", "" if stage.params.aggregates else _OFFICIAL)
    given = hand_over({"pairs": pairs} if pairs else {})
    params = stage.params.model_dump(include={"ranking", "few_answers"}) | given.params
    inputs, publish = {alias: task.name for alias, task in tasks.items()}, {file: file for file in _FILES}
    return [*tasks.values(), Task(stage.name, entry(rank), params, inputs, given.files, publish=publish)]


def _evidence_task(stage: Stage[Params], project: Project) -> Task:
    task = Task(f"{stage.name}/evidence", entry(gather))
    if table := given_or_official(stage, project, "aggregates"):
        return replace(task, files={"aggregates": file_of(table)})
    if "data" not in project.stages:
        raise stage.error("Give `aggregates`, or add a `data:` block of answers.")
    return replace(task, inputs={"data": "data"})


def _text_task(stage: Stage[Params], project: Project) -> Task | None:
    name = f"{stage.name}/text"
    if table := given_or_official(stage, project, "text"):
        return Task(name, entry(measure_wording), files={"text": file_of(table)})
    if stage.params.images is None:
        return None
    if not has_detector():
        raise stage.error("Finding text in images needs the `ocr` extra: pip install 'chalkboost[ocr]'.", "images")
    path = project.root / Path(stage.params.images).expanduser()
    if (folder := image_folder(path)) is None:
        raise stage.error(f"{path} is not a folder or zip of images.", "images")
    project.watch(file_of(folder))
    given = hand_over(images_in(folder))
    return Task(name, entry(measure_images), given.params, files=given.files)


def gather(context: Context) -> None:
    from pipeline.data.log import load_log
    from pipeline.quality.aggregates import read_aggregates
    from pipeline.quality.evidence import from_log

    table = context.files.get("aggregates")
    (read_aggregates(table) if table else from_log(load_log(context.inputs["data"]))).save(context.out)


def measure_wording(context: Context) -> None:
    from pipeline.quality.readability import text_lengths

    text_lengths(context.files["text"]).write_parquet(context.out / _TEXT)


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
    from pipeline.quality.evidence import Evidence
    from pipeline.quality.experts import read_pairs
    from pipeline.quality.report import curve_table, write_report
    from pipeline.quality.results import Results, score_rows

    out, evidence = context.out, Evidence.load(context.inputs["evidence"])
    if "text" in context.inputs:
        text = pl.read_parquet(context.inputs["text"] / _TEXT, glob=False)
        evidence = replace(evidence, table=evidence.table.join(text, "question", "left", maintain_order="left"))
        if evidence.column("text") is None:
            raise UserError("None of the questions in `text` or `images` is in the data. Check that their ids match.")
    questions = evidence.table["question"].to_list()
    pairs = read_pairs(received(context, "pairs"), questions) if "pairs" in context.files else None
    results = Results.of(evidence, context.params["ranking"], context.params["few_answers"])
    table, scores = results.table(), results.scores(pairs)
    write_sheet(table.sort("ranking"), out / "question_ranking.csv")
    write_zip(out / "submission_task_3.zip", table.select("QuestionId", "ranking").write_csv())
    if evidence.by_band.size:
        write_sheet(curve_table(evidence), out / "option_curves.csv")
    write_json(out / "quality.json", scores)
    rows, notes = score_rows(scores), list(results.notes(scores))
    write_report(out / "quality.html", results, rows, notes)
    context.summarise("Question quality", rows, notes)
