"""Rank questions and report on them, from raw answers or from a table of totals. `--test` names experts' pairs."""

from dataclasses import replace
from pathlib import Path

from pipeline.presets._survey import InitRequest, path_from, quote, survey
from pipeline.quality import columns
from pipeline.quality.images import has_detector, image_folder
from pipeline.tables.headers import MissingColumns, read_header

_HINTS = {
    "pairs": "pairs.csv  # experts' choices between `left` and `right` questions, to score the rankings",
    "text": "questions.csv  # each question's wording, for the pages and Aidemy's readability signal",
    "images": "images  # the same from images named by question id; needs the `ocr` extra",
}
_DIF = "# dif: gender  # compares each question across groups: gender, premium, group, or one of data.keys"
_MISCONCEPTIONS = "  misconceptions: {kind: misconceptions, students: false}  # true names those who hold each\n"


def render(request: InitRequest) -> str:
    text = next((path for path in (request.questions, request.answers) if _headers(path, columns.TEXT)), None)
    has_images = request.answers and not text and has_detector() and image_folder(request.answers)
    paths = {"pairs": request.test, "text": text, "images": request.answers if has_images else None}
    if request.test:
        read_header(request.test, ["left", "right"])
    if columns.holds_aggregates(_headers(request.answers, columns.ANSWERS)):
        top, last, paths = "version: 1\n\nstages:\n", "", {"aggregates": request.answers, **paths}
    else:
        found = survey(replace(request, test=None), half="3_4")
        top = f"{found.header}\nstages:\n{found.stages}"
        last = f"    {_DIF}\n" + _MISCONCEPTIONS * ("option" in found.columns)
    lines = [
        "kind: quality",
        "ranking: default  # or aidemy, tal, sydney; all are listed beside it",
        "few_answers: 30  # a question with fewer is flagged",
        *(
            f"{key}: {quote(path_from(request.dir, at))}" if at else f"# {key}: {_HINTS[key]}"
            for key, at in paths.items()
        ),
    ]
    return f"{top}  quality:\n" + "".join(f"    {line}\n" for line in lines) + last


def _headers(path: Path | None, wanted: tuple[str, ...]) -> list[str]:
    """The headers of a table that has a question column and `wanted`, or else none."""
    if path is None or not path.is_file() or path.suffix.lower() == ".zip":
        return []
    try:
        return read_header(path, [columns.QUESTION, wanted]).names
    except MissingColumns:
        return []
