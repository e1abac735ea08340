"""The sheet that teachers keep: a row per student and a column per question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.data.results import among
from pipeline.data.roles import ABSENT, KEY_ROW, MAXIMUM_ROW
from pipeline.data.settings import Reading
from pipeline.errors import UserError
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.headers import matcher, simplify, spanned, unnumbered
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE

# The rows that describe the questions, by the role that each gives.
_SPECIAL = {"key": KEY_ROW, "out_of": MAXIMUM_ROW}
_SHEET = ("question", "correct", "option", *_SPECIAL)


def lengthen(sheet: Cells, reading: Reading, roles: Mapping[str, str], notes: Notes) -> tuple[Cells, dict[str, str]]:
    """A row per cell, and the roles of its columns. Students with no id column are numbered from 1."""
    questions, student = spanned(sheet.frame.columns, reading.wide), roles["student"]
    numbered = pl.int_range(1, sheet.frame.height + 1, eager=True)
    names = as_text(sheet.column(student) if sheet.has(student) else numbered).fill_null("")
    marks = _special_rows(sheet, list(questions.values()), student, notes)
    special, is_student = {each.name: each for each in marks if each.any()}, ~(marks["key"] | marks["out_of"])
    again = ~names.is_first_distinct() & (names != "") & is_student
    notes.add("Rows that repeat a student's name, taken as further attempts", sheet.lines(again))

    cells = pl.concat([as_text(sheet.column(header)) for header in questions.values()], rechunk=True)
    rows, columns = np.divmod(np.arange(int(is_student.sum()) * len(questions)), len(questions))
    rows, tops = is_student.arg_true().to_numpy()[rows], columns * sheet.frame.height
    cell = "option" if "option" in roles else "correct"
    kept = {role: header for role, header in roles.items() if role not in _SHEET}
    others = {header: sheet.frame[header] for header in (*kept.values(), LINE) if header in sheet.frame}
    made = {"question": pl.Series(list(questions)).gather(columns), cell: cells.gather(tops + rows)}
    made |= {role: cells.gather(tops + marked.arg_true()[0]) for role, marked in special.items()}
    absent = among(made[cell], ABSENT) & ~among(made[cell], reading.no_answer)
    made[cell] = made[cell].set(absent, None)
    frame = pl.DataFrame(others | {student: names})[rows].with_columns(**made)
    if "" in reading.no_answer:
        notes.add("Absences, dropped", frame[LINE].filter(absent))
        frame = frame.filter(~absent)
    long = replace(sheet, frame=frame, headers=dict.fromkeys([cell, *special], "question"))
    if cell == "correct":
        letters = frame[cell].str.contains(r"^\s*[A-Ea-e]\s*$") & ~among(
            frame[cell], [*reading.no_answer, *reading.results]
        )
        remedy = (
            "Give the answer key as `questions`, or in a row named Key. If it means absent, list it under `no_answer`."
        )
        long.refuse(cell, letters, "is a chosen option, not a result", remedy)
    return long, kept | {role: role for role in made if role in roles or role == "out_of"}


def note_unlisted(sheet: Cells, reading: Reading, notes: Notes) -> None:
    """A sheet gains questions as the term goes on, and `wide` does not."""
    listed = set(spanned(sheet.frame.columns, reading.wide).values())
    forms = set(map(unnumbered, listed))
    if names := [name for name in sheet.frame.columns if name not in listed and unnumbered(name) in forms]:
        what = (
            f"Cells under headers that are not in `wide` ({', '.join(names[:5])}{', ...' * (len(names) > 5)}), not read"
        )
        notes.add(what, pl.concat(sheet.lines(sheet.frame[name].is_not_null()) for name in names))


def _special_rows(sheet: Cells, questions: list[str], student: str, notes: Notes) -> pl.DataFrame:
    """For each role in `_SPECIAL`, the rows that give it. A row with no id is known by its first other cell."""
    asked = {LINE, *questions}
    others = [each for each in sheet.frame if each.name not in asked and each.dtype == pl.String]
    labels = [as_text(sheet.column(student))] if sheet.has(student) else []
    label = pl.select(pl.coalesce(*labels, *others, pl.repeat("", sheet.frame.height))).to_series()
    plain = pl.Series([simplify(text) for text in label], dtype=pl.String)
    marks = {role: plain.is_in(names) for role, names in _SPECIAL.items()}
    if (named := plain.is_in(["max", "marks"])).any():
        # These are people's names too. The row is a student's unless it is above zero, and never beaten, throughout.
        texts = [as_text(sheet.frame[name]).str.replace(",", ".") for name in questions]
        scores = np.column_stack([text.cast(pl.Float64, strict=False).fill_null(0) for text in texts])
        marks["out_of"] &= ~named | pl.Series(((scores > 0) & (scores == scores.max(axis=0))).all(axis=1))
        notes.add(
            "Rows taken as the maximum scores (if one is a student, rename it)", sheet.lines(marks["out_of"] & named)
        )
    return pl.DataFrame(marks)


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
    named = list(map(matcher(questions), ids))
    if not any(named) and ids in ([], [str(at + 1) for at in range(len(ids))]):
        if key.frame.height != len(questions):
            raise UserError(f"{key.source} has {key.frame.height} rows, but the sheet has {len(questions)} questions.")
        names = list(questions)
    else:
        names = [name or each for name, each in zip(named, ids, strict=True)]
    return replace(key, frame=key.frame.with_columns(pl.Series(header, names))), {**roles, "question": header}
