"""What happens to results that contradict the key, and to duplicated answers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.data.coding import ROW, merge_subjects
from pipeline.data.ordering import arrange
from pipeline.data.parsing import INPUT, Table
from pipeline.data.pasted import pasted_rows
from pipeline.data.settings import Reading
from pipeline.tables.factors import dense
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE

_LABELS = ("correct", "option")
_MEETING = ["student", "step", "question"]
_COPY = "__copy__"
# Times are coarse if there are this few for each question met. Retries share them if this share of the rows that repeat
# a question at one time have mixed results. A log was pasted twice if this share of its rows have a twin.
_COARSE, _RETRIED, _PASTED = 0.8, 0.1, 0.9


def grade(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Mark rows that have no result against the key. Where a stated result contradicts it, the option is blanked.

    Returns the rows, and which of them held a contradiction.
    """
    marked = (rows["option"] == rows["key"]).cast(pl.Int8).alias("correct")
    correct = rows["correct"].fill_null(marked) if "correct" in rows.columns else marked
    clash = (correct != marked).fill_null(False)
    return rows.with_columns(correct, rows["option"].set(clash, None) if clash.any() else rows["option"]), clash


def sort_without_duplicates(answers: Table, file_order: bool, reading: Reading, notes: Notes) -> None:
    """Sort the answers and keep the first of each set of duplicates, with the subjects of them all."""
    moment = [name for name in ("time", "order") if name in answers.frame.columns and _orders(answers, name, notes)]
    merge_duplicates(answers, moment, file_order, reading, notes)


def merge_duplicates(answers: Table, moment: Sequence[str], file_order: bool, reading: Reading, notes: Notes) -> None:
    """`moment` names the columns that order the answers."""
    has_ids = "answer_id" in answers.frame.columns
    listed = reading.shape == "lists" or reading.lines
    if "tags" in answers.frame.columns and not (moment or has_ids or listed):
        _merge_subject_rows(answers, notes)
    labels = [name for name in (*_LABELS, *reading.signals) if name in answers.frame.columns]
    if file_order and "time" in moment and not has_ids:
        _merge_retold(answers, labels, notes)
    if file_order:
        place = pl.int_range(pl.len()).over("student").cast(pl.Float64)
        answers.frame = answers.frame.with_columns(order=place)
    others = sorted(set(answers.frame.columns) - {"student", "question", *moment, *labels, LINE, INPUT})
    # Tied attempts at one question all stay, so their order must not give away their results.
    answers.frame = arrange(answers.frame, others, labels)
    before = answers.frame.height
    if has_ids:
        (codes,), _ = dense([answers.frame["answer_id"]])
        shared = pl.Series((np.bincount(codes) > 1)[codes] & (codes > 0))
        _drop_repeats(answers, shared, ["student", "question", "answer_id"], notes, "with the same answer id")
    if moment and not file_order:
        _merge_simultaneous(answers, moment, notes)
    if file_order and not moment and reading.shape == "rows" and not listed:
        _drop_pasted(answers, notes)
    if reading.first_attempts:
        answers.drop(later_attempts(answers.frame), notes, "Later attempts at a question, dropped")
    if answers.frame.height < before:
        fresh = (pl.col("student") != pl.col("student").shift()).fill_null(True)
        moments = (fresh | (pl.col("step") != pl.col("step").shift())).cum_sum().cast(pl.Int32)
        answers.frame = answers.frame.with_columns(step=moments - pl.when(fresh).then(moments).forward_fill())


def later_attempts(rows: pl.DataFrame) -> pl.Series:
    """Which rows are not a student's first at their question. Of simultaneous ones, the first in the file is."""
    by = [name for name in ("time", "order", LINE) if name in rows]
    ordered = rows.select("student", "question", *by).with_row_index(ROW).sort(by, nulls_last=True, maintain_order=True)
    later = ordered.select(ROW, later=~pl.struct("student", "question").is_first_distinct())
    return later.sort(ROW)["later"]


def _merge_simultaneous(answers: Table, moment: Sequence[str], notes: Notes) -> None:
    """Rows at one moment are one answer if they have the same result and option. Otherwise they are retries.

    Where times are so coarse that retries often share them, rows that are alike in everything are retries too.
    """
    same = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in _MEETING)
    timed = pl.any_horizontal(pl.col(moment).is_not_null())
    tied = answers.frame.select(timed & (same | same.shift(-1)).fill_null(False)).to_series()
    if not tied.any():
        return
    identity = [*_MEETING, *(name for name in _LABELS if name in answers.frame)]
    alike = [*identity, *(["tags"] if "tags" in answers.frame else [])]
    rows = answers.frame.select(*alike, LINE).filter(tied)
    retried = rows.filter(pl.struct(identity[len(_MEETING) :]).n_unique().over(_MEETING) > 1)
    pasted = rows.select(alike).is_duplicated().sum() >= _PASTED * answers.frame.height
    moments = answers.frame.select(pl.any_horizontal(pl.col("student", "step").diff() != 0).sum()).item() + 1
    coarse = moments < _COARSE * (answers.frame.height - answers.frame.select(same.sum()).item())
    when = f"at the same {' and '.join(moment)}"
    notes.add(f"Attempts at one question {when} with other results, all kept", retried[LINE])
    if coarse and not pasted and retried.height >= _RETRIED * rows.height:
        answers.frame = answers.frame.with_columns(pl.int_range(pl.len()).over(alike).alias(_COPY))
        identity.append(_COPY)
    _drop_repeats(answers, tied, identity, notes, when)
    answers.frame = answers.frame.drop(_COPY, strict=False)


def _merge_retold(answers: Table, labels: Sequence[str], notes: Notes) -> None:
    """In a file's own order, equal rows at one time are retries, unless the student's time moved on between them."""
    gap = pl.col("time").diff().over("student")
    if not answers.frame.select((gap < 0).any()).item():
        return
    same = ["student", "question", "time", *labels]
    rows = answers.frame.select(same).with_columns(pl.col("time").rle_id().over("student").alias(ROW))
    answers.frame = answers.frame.with_columns(rows.select(pl.int_range(pl.len()).over(*same, ROW).alias(_COPY)))
    twins = rows.select(same).is_duplicated() & rows["time"].is_not_null()
    _drop_repeats(answers, twins, [*same, _COPY], notes, "that come again later in the file")
    answers.frame = answers.frame.drop(_COPY)


def _drop_pasted(answers: Table, notes: Notes) -> None:
    if answers.frame.is_empty() or answers.frame["correct"].has_nulls():
        return  # History may have only options, which are marked later.
    pasted = pl.Series(pasted_rows(answers.frame))
    if INPUT in answers.frame and pasted.any():
        original = pl.col(INPUT).first().over("student", "question", "correct")
        answers.merged.append(answers.frame.select(INPUT, kept=original).filter(pasted))
    answers.drop(pasted, notes, "Rows that repeat a block of earlier ones, as if pasted twice, dropped")


def is_constant(column: pl.Series) -> bool:
    return column.min() == column.max()


def _orders(answers: Table, name: str, notes: Notes) -> bool:
    """Whether the time or order column tells answers apart."""
    column, lines = answers.frame[name], answers.frame[LINE]
    if is_constant(column):
        notes.add(f"Answers that all have the same {name}, which therefore orders nothing", lines)
        return False
    notes.add(f"Answers with no {name}, placed after the student's others", lines.filter(column.is_null()))
    return True


def _merge_subject_rows(answers: Table, notes: Notes) -> None:
    """With nothing else to go by, rows that differ only in subject are one answer, and equal rows are repeats."""
    same = [name for name in answers.frame.columns if name not in ("tags", LINE, INPUT)]
    answers.frame = answers.frame.with_columns(step=pl.int_range(pl.len()).over(*same, "tags"))
    shared = answers.frame.select(pl.struct(*same, "step").is_duplicated()).to_series()
    _drop_repeats(answers, shared, [*same, "step"], notes, "that differ only in subject")
    answers.frame = answers.frame.drop("step")


def _drop_repeats(answers: Table, suspects: pl.Series, identity: Sequence[str], notes: Notes, why: str) -> None:
    if not suspects.any():
        return
    columns = dict.fromkeys([*identity, "correct", LINE, *({"tags", INPUT} & set(answers.frame.columns))])
    repeats = answers.frame.select(*columns).with_row_index(ROW).filter(suspects)
    later = repeats.filter(~pl.struct(identity).is_first_distinct())
    if later.is_empty():
        return
    if "tags" in columns:
        merge_subjects(answers, repeats, identity)
    if INPUT in columns:
        pairs = repeats.select(INPUT, kept=pl.col(INPUT).first().over(identity))
        answers.merged.append(pairs.filter(pl.col(INPUT) != pl.col("kept")))
    conflicts = repeats.filter(pl.col("correct") != pl.col("correct").first().over(identity))
    notes.add(f"Duplicate answers {why}, merged", later[LINE])
    notes.add("Of those, with another result than the one kept", conflicts[LINE])
    keep = np.ones(answers.frame.height, bool)
    keep[later[ROW].to_numpy()] = False
    answers.frame = answers.frame.filter(keep)
