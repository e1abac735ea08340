"""Telling rows that were pasted twice from real repeat attempts, whose results sometimes change."""

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.cells import Cells, count_cells

# Real repeats change their result at least this share as often as independent ones would.
_LEAST_CHANGE = 0.1
# In nats, beyond chance.
_MARGIN = 5.0


def pasted_students(cells: Cells) -> Array:
    """For each student's code, whether their repeats agree too well to be new attempts."""
    n_students = len(cells.starts) - 1
    repeated = np.flatnonzero(cells.right + cells.wrong > 1)
    student = np.searchsorted(cells.starts, repeated, side="right") - 1
    right, wrong = cells.right[repeated], cells.wrong[repeated]
    count, rights, changed = (
        np.bincount(student, weights, n_students)
        for weights in (None, right / (right + wrong), np.gcd(right, wrong) == 1)
    )
    rate = (rights + 0.5) / (count + 1)
    expected = 2 * rate * (1 - rate) * count
    if changed.sum() <= _LEAST_CHANGE * expected.sum() and expected.sum() >= 2 * _MARGIN:
        return np.asarray(count > 0)
    # How often real repeats change is learned from students with a change, less the one that picked them out.
    real = changed > 0
    ratio = ((changed[real] - 1).sum() + 1) / ((expected[real] * (1 - 1 / count[real])).sum() + 1)
    evidence = -count * np.log1p(-min(ratio, 1) * 2 * rate * (1 - rate))
    return np.asarray(~real & (evidence >= np.log(n_students) + _MARGIN))


def pasted_rows(answers: pl.DataFrame) -> Array:
    """The later copies among rows that are sorted by student and then by their place in the file."""
    pasted = np.asarray(pasted_students(count_cells(answers)[0])[answers["student"].to_numpy()])
    if pasted.any():
        same = ["student", "question", "correct"]
        rows = answers.select(same).filter(pasted).with_columns(count=pl.len().over(same))
        times = pl.col("count").filter(pl.col("count") > 1).min().over("student")
        pasted[pasted] = rows.select(pl.int_range(pl.len()).over(same) * times >= pl.col("count"))[:, 0].to_numpy()
    return pasted
