"""The tables of a real class: rosters and results in, actions and the log out."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.bandits.classroom import Classroom, Decision, load_classroom
from pipeline.bandits.columns import STUDENT, context_table, student_ids
from pipeline.bandits.logs import LogColumns, trial_of
from pipeline.bandits.outcomes import shares
from pipeline.bandits.policy import Contexts
from pipeline.bandits.trial import Trial
from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.headers import find_column, read_header
from pipeline.tables.reading import LINE, read_table

_LOGGED = ("context_", "cov_", "outcome_", "credit_", "max_")
_AS_SHARES = "Partial credit is a share, as 0.5 or 50%, or a score up to what `start --out-of` said."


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
        answers = shares(cells, question, (0, classroom.out_of.get(question, 1)), _AS_SHARES)
        stored = pl.Series([each.answers[at] for each in decisions], dtype=pl.Float64)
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
    made, names = classroom.decisions, [f"context_{feature.name}" for feature in classroom.features]
    table, shape = action_table(made), (len(made), len(names), len(names))
    spread = np.reshape([each.covariance or np.zeros(shape[1:]) for each in made], shape)
    known = Contexts(np.reshape([each.context for each in made], shape[:2]).round(4), spread.round(4))
    contexts = context_table(table["student"], names, known).drop("student")
    columns = [column for column in contexts if column.name in names or (column != 0).any()]
    for at, (question, credit) in enumerate(classroom.questions.items()):
        top = classroom.out_of.get(question)
        scores = [None if (share := each.answers[at]) is None else f"{share * (top or 1):.10g}" for each in made]
        columns.append(pl.Series(f"outcome_{question}", scores, pl.String))
        for name, value in (("credit", credit), ("max", top or 1)):
            if value != 1:
                columns.append(pl.Series(f"{name}_outcome_{question}", [f"{value:.10g}"] * len(made), pl.String))
    return table.with_columns(columns)


def class_trial(classroom: Classroom, round: str | None = None) -> tuple[Trial, list[str]]:
    """All rounds or one. They are read from `log_table`, so a project on the exported log gets the same results."""
    table = log_table(classroom)
    if round is not None:
        classroom.check_round(round)
        table = table.filter(pl.col("round") == round)
    if not any(each.answered for each in classroom.decisions if round in (None, each.round)):
        raise UserError("There are no results to evaluate yet. Load them with `chalkboost bandit update`.")
    if table["action"].n_unique() < 2:
        raise UserError(f"Every student was given {table['action'][0]}, so there is nothing to compare.")
    columns = LogColumns(
        action="action",
        probability="probability",
        round="round",
        outcomes=[f"outcome_{name}" for name in classroom.questions],
        credit={f"outcome_{name}": credit for name, credit in classroom.questions.items()},
        scale={f"outcome_{name}": (0, top) for name, top in classroom.out_of.items()},
        contexts=[f"context_{feature.name}" for feature in classroom.features],
        decimal=".",
    )
    return trial_of(Cells(table, "The class", "."), columns)


def refuse_replacing_input(path: Path) -> None:
    """Rosters, results and other classes are named on other commands' lines, so they are known by what they hold."""
    if not path.is_file():
        return
    held, own = None, action_table([]).columns
    with suppress(UserError):
        names = list(read_header(path).names)
        written_here = names[: len(own)] == own and all(name.startswith(_LOGGED) for name in names[len(own) :])
        if not written_here and (len(names) > 1 or find_column(names, STUDENT)):
            held = "a table that `bandit` did not write, or has been added to"
    with suppress(UserError):
        load_classroom(path)
        held = "a class"
    if held:
        raise UserError(f"{path} holds {held}. Give another name to -o.")
