"""The sheet that teachers keep: a row per student and a column per question."""

from collections.abc import Mapping, Sequence

import polars as pl

from pipeline.data.layout import key_row
from pipeline.errors import UserError
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.headers import find_column
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE


def lengthen(sheet: Cells, questions: Sequence[str], roles: Mapping[str, str], notes: Notes) -> Cells:
    """A row per cell. Students with no id column are numbered from 1."""
    student = roles["student"]
    numbered = pl.int_range(1, sheet.frame.height + 1, eager=True)
    names = as_text(sheet.column(student) if sheet.has(student) else numbered).fill_null("")
    is_key = pl.Series(key_row(names.to_list()), dtype=pl.Boolean) & ("key" in roles)
    notes.add(
        "Rows that repeat a student's name, taken as further attempts",
        sheet.lines(~names.is_first_distinct() & (names != "")),
    )
    others = sheet.frame.select(LINE, *(header for header in roles.values() if header in sheet.frame.columns))
    others = others.with_columns(names.alias(student)).filter(~is_key)
    cell = "option" if "option" in roles else "correct"
    parts = []
    for question in questions:
        cells = as_text(sheet.column(question))
        key = {"key": pl.lit(cells.filter(is_key)[0], pl.String)} if "key" in roles else {}
        parts.append(others.with_columns(cells.filter(~is_key).alias(cell), question=pl.lit(question), **key))
    long = Cells(pl.concat(parts).sort(LINE, maintain_order=True), sheet.source, sheet.decimal)
    if cell == "correct":
        letters = long.column(cell).str.contains(r"^\s*[A-Ea-e]\s*$")
        long.refuse(
            cell,
            letters,
            "is a chosen option, not a result",
            "Give the answer key as `questions`, or in a row named Key.",
        )
    return long


def name_questions(key: Cells, questions: Sequence[str], roles: Mapping[str, str]) -> tuple[Cells, dict[str, str]]:
    """Match a table of questions to the sheet's headers: by name, or by place where it has no ids or only 1, 2, 3.

    A key may also run across, in one row under the sheet's own headers.
    """
    if key.has(questions[-1]):
        across = {
            "key": [as_text(key.column(question)).first() for question in questions],
            LINE: key.frame[LINE].first(),
        }
        key = Cells(pl.DataFrame(across, schema={"key": pl.String, LINE: pl.UInt32}), key.source)
    header = roles.get("question", "question")
    ids = key.ids(header).fill_null("").to_list() if "question" in roles else []
    named = [find_column(questions, each) for each in ids]
    if not any(named) and ids in ([], [str(at + 1) for at in range(len(ids))]):
        if key.frame.height != len(questions):
            raise UserError(f"{key.source} has {key.frame.height} rows, but the sheet has {len(questions)} questions.")
        names = list(questions)
    else:
        names = [name or each for name, each in zip(named, ids, strict=True)]
    return Cells(key.frame.with_columns(pl.Series(header, names)), key.source, key.decimal), {
        **roles,
        "question": header,
    }
