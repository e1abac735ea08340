"""A log with each student's attempts at a question counted together, so that their order does not matter."""

from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.compiled import Array, kernel


class Cells(NamedTuple):
    """Student `s` has the cells `starts[s]:starts[s + 1]`, in the order of their first attempts."""

    starts: Array
    question: Array
    right: Array
    wrong: Array


def count_cells(answers: pl.DataFrame) -> tuple[Cells, Array]:
    """The cells of rows that are sorted by student, and each row's attempt number, from 0."""
    student, question = (answers[name].cast(pl.Int32).to_numpy() for name in ("student", "question"))
    starts = np.zeros(student[-1] + 2, np.int64)
    cells = Cells(starts, *(np.zeros(len(student), np.int32) for _ in range(3)))
    attempt, latest = np.empty(len(student), np.int32), np.full(question.max() + 1, -1)
    _count(student, question, answers["correct"].cast(pl.Int8).to_numpy(), cells, attempt, latest)
    np.maximum.accumulate(starts, out=starts)
    return Cells(starts, *(column[: starts[-1]] for column in cells[1:])), attempt


@kernel
def _count(student: Array, question: Array, correct: Array, cells: Cells, attempt: Array, latest: Array) -> None:
    starts, questions, right, wrong = cells
    first = used = 0
    for row in range(len(student)):
        if row and student[row] != student[row - 1]:
            first = used
        cell = latest[question[row]]
        if cell < first:
            cell = latest[question[row]] = used
            questions[cell] = question[row]
            used += 1
            starts[student[row] + 1] = used
        attempt[row] = right[cell] + wrong[cell]
        right[cell] += correct[row]
        wrong[cell] += 1 - correct[row]
