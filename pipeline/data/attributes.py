"""Joining metadata to answers. A row's own cell comes first, then its details, then its question's or student's."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from pipeline.data.coding import ROW, merge_subjects
from pipeline.data.parsing import Table
from pipeline.errors import UserError
from pipeline.tables.factors import dense, gathered
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE


def fill(rows: pl.DataFrame, attributes: Iterable[pl.Series], index: pl.Series) -> pl.DataFrame:
    """`rows` with its absent columns and empty cells taken from `attributes` at `index`."""
    taken = gathered(attributes, index)
    own = rows.columns
    return rows.with_columns(rows[new.name].fill_null(new) if new.name in own else new for new in taken)


def by_code(table: Table, name: str, column: str, answers: pl.DataFrame, notes: Notes) -> None:
    """Leave one row of a metadata table for each code of `column`, in their order."""
    table.drop(table.frame[column].is_null(), notes, f"Rows of {name} with no id, dropped")
    repeats = table.frame.with_row_index(ROW).filter(pl.col(column).is_duplicated())
    if "tags" in table.labels and repeats.height:
        merge_subjects(table, repeats, [column])
        notes.add(
            f"Repeated ids in {name}, their subjects merged", repeats.filter(~repeats[column].is_first_distinct())[LINE]
        )
    _note_repeats(repeats.drop(ROW, "tags", strict=False), name, column, notes, same="tags" not in table.labels)
    codes = pl.DataFrame({column: pl.int_range(len(table.labels[column]), dtype=pl.Int32, eager=True)})
    merged = table.frame.group_by(column).agg(pl.all().drop_nulls().first())
    table.frame = codes.join(merged, on=column, how="left", maintain_order="left")
    _note_unknown(table.frame[LINE].is_null().gather(answers[column]), name, column, answers, notes)
    table.frame = table.frame.drop(LINE)


def usual(rows: pl.DataFrame, by: str, column: str, size: int) -> pl.Series:
    """The commonest value of `column` for each code of `by`; of equally common ones, the least."""
    counts = rows.select(by, column).drop_nulls().group_by(by, column).agg(pl.len().alias(LINE))
    best = counts.sort(LINE, column, descending=[True, False]).unique(by, keep="first")
    return pl.Series(column, [], rows[column].dtype).extend_constant(None, size).scatter(best[by], best[column])


def join_details(answers: Table, details: Table, notes: Notes) -> pl.DataFrame:
    """Add each answer's details to it. Returns the details of other answers, sorted by id."""
    details.drop(details.frame["answer_id"].is_null(), notes, "Rows of details with no id, dropped")
    frame = details.frame
    (own, wanted), size = dense([frame["answer_id"], answers.frame["answer_id"]])
    place = np.full(size, -1, np.int32)
    place[own[::-1]] = np.arange(len(own) - 1, -1, -1, dtype=np.int32)
    if np.count_nonzero(place >= 0) < len(own):
        later = np.flatnonzero(place.take(own) != np.arange(len(own), dtype=np.int32))
        _note_repeats(frame[np.union1d(place[own[later]], later)], "details", "answer_id", notes)
    index = pl.Series(place[wanted])
    _note_unknown(index < 0, "details", "answer_id", answers.frame, notes)
    answers.frame = fill(answers.frame, frame.drop("answer_id", LINE), index.set(index < 0, None))
    place[wanted] = -1
    return frame.drop(LINE)[place[place >= 0]].sort("answer_id")


def _note_repeats(repeats: pl.DataFrame, name: str, column: str, notes: Notes, same: bool = True) -> None:
    later = ~repeats[column].is_first_distinct()
    differs = repeats.select(pl.struct(pl.exclude(LINE)).is_first_distinct()).to_series()
    if same:
        notes.add(f"Repeated rows of {name}, dropped", repeats[LINE].filter(later & ~differs))
    notes.add(f"Rows of {name} that disagree with an earlier one, which is kept", repeats[LINE].filter(later & differs))


def _note_unknown(unknown: pl.Series, name: str, column: str, answers: pl.DataFrame, notes: Notes) -> None:
    what = column.removesuffix("_id")
    if unknown.all():
        raise UserError(f"No {what} id in the answers is in the table of {name}. Check that both use the same ids.")
    notes.add(f"Answers whose {what} id is not in {name}, kept without its columns", answers[LINE].filter(unknown))
