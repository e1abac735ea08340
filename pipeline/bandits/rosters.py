"""The tables of a real class: rosters and results in, actions and the log out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from pipeline.bandits.classroom import Classroom, Decision
from pipeline.bandits.columns import STUDENT, student_ids
from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.reading import LINE, read_table


def read_students(path: Path, columns: Sequence[str], student: str | None) -> tuple[Cells, list[str]]:
    """A table with one row for each student, and their ids. A row that repeats another is read once."""
    cells = Cells(read_table(path, [student or STUDENT, *columns]), path)
    if cells.frame.is_empty():
        raise UserError(f"{path} has no students.")
    rows = cells.frame.select(pl.struct(pl.exclude(LINE)).is_first_distinct()).to_series()
    cells = replace(cells, frame=cells.frame.filter(rows))
    ids = student_ids(cells, student)
    cells.refuse(student or STUDENT, ~ids.is_first_distinct(), "is on an earlier row too, with other values")
    return cells, ids.to_list()


def record_results(
    classroom: Classroom, path: Path, student: str | None, round: str | None, correct: bool
) -> Counter[str]:
    """Store a table of answers. Returns how many were `new`, `known` already and `changed`."""
    cells, ids = read_students(path, list(classroom.questions), student)
    if cells.has("round") and len(stated := cells.ids("round").drop_nulls()):
        round = round or stated[0]
        cells.refuse("round", cells.ids("round") != round, f"is not the round being loaded, '{round}'")
    made = classroom.of_round(_round(classroom, ids, round))
    cells.refuse(student or STUDENT, pl.Series([each not in made for each in ids]), "was not assigned an action")
    decisions = [made[each] for each in ids]
    if cells.has("action"):
        stated = cells.ids("action").str.strip_prefix("'").str.to_lowercase()
        differs = stated != pl.Series([each.action.lower() for each in decisions])
        cells.refuse("action", differs, "is not the action assigned", "Results count for the action that was assigned.")
    counts: Counter[str] = Counter()
    for at, question in enumerate(classroom.questions):
        answers, stored = cells.results(question), pl.Series([each.answers[at] for each in decisions], dtype=pl.Int8)
        if not correct:
            remedy = "If this file is the right one, pass --correct."
            cells.refuse(question, answers != stored, "differs from the answer already loaded", remedy)
        counts["new"] += int((answers.is_not_null() & stored.is_null()).sum())
        counts["known"] += int((answers == stored).sum())
        counts["changed"] += int((answers != stored).sum())
        for decision, answer in zip(decisions, answers.fill_null(stored), strict=True):
            decision.answers[at] = answer
    return counts


def _round(classroom: Classroom, students: list[str], named: str | None) -> str:
    """Guessing the latest round would count an old file twice, so it must be named unless only one can be meant."""
    if named is not None:
        classroom.check_round(named)
        return named
    listed = set(students)
    rounds = list(dict.fromkeys(each.round for each in classroom.decisions if each.student in listed))
    if len(rounds) > 1:
        raise UserError(
            f"These students are in rounds {', '.join(rounds)}. Say which the results are for with --round."
        )
    return "".join(rounds)


def action_table(decisions: Sequence[Decision]) -> pl.DataFrame:
    """Probabilities are text, so that a sheet keeps all their digits."""
    rows = [(each.student, each.round, each.action, repr(each.probability)) for each in decisions]
    return pl.DataFrame(rows, dict.fromkeys(("student", "round", "action", "probability"), pl.String), orient="row")


def log_table(classroom: Classroom) -> pl.DataFrame:
    """Every decision with its scaled context and its answers, under headers that `init --preset bandit` knows."""
    made = classroom.decisions
    contexts = (
        pl.Series(f"context_{feature.name}", [each.context[at] for each in made], pl.Float64)
        for at, feature in enumerate(classroom.features)
    )
    outcomes = (
        pl.Series(f"outcome_{question}", [each.answers[at] for each in made], pl.Int8)
        for at, question in enumerate(classroom.questions)
    )
    return action_table(made).with_columns(*contexts, *outcomes)
