"""Sorting answers by student, time, order and question, through one packed integer."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from pipeline.compiled import Array, in_threads
from pipeline.tables.factors import gathered

_LIMIT, _BATCH = 1 << 62, 1 << 14


def arrange(frame: pl.DataFrame, ties: Sequence[str] = (), mixed: Sequence[str] = ()) -> pl.DataFrame:
    """Sort canonical rows and number each student's `step`s. Other columns are carried along.

    Rows with no time or order tie just after the student's last timed answer. Rows that are equal in student, time,
    order and question are sorted by the columns `ties`, then by a hash of the columns `mixed`, so that a row's place
    tells nothing of those, and then keep their places.
    """
    if frame.is_empty():
        return frame.with_columns(step=pl.Series([], dtype=pl.Int32))
    moment = [name for name in ("student", "time", "order") if name in frame.columns]
    key, questions = _packed([frame[name] for name in (*moment, "question")])
    rows, key = _sorted(key)
    _settle_ties(frame, rows, key, ties, mixed)
    frame = gathered(frame, rows)
    key //= questions
    moments = np.cumsum(_starts(key), dtype=np.int32)
    first = np.maximum.accumulate(np.where(_starts(frame["student"].to_numpy()), moments, 0))
    return frame.with_columns(pl.Series("step", moments - first))


def _sorted(key: Array) -> tuple[Array, Array]:
    """The order of the keys, and the keys in it.

    An argsort of millions of keys waits on memory. So a plain sort deals the rows out by their keys' leading bits, and
    each batch is then finished within the processor's cache.
    """
    dealt = key >> max(int(key.max()).bit_length() - 31, 0) << 32 | np.arange(len(key))
    dealt.sort()
    rows = dealt.astype(np.uint32)
    edges = np.unique(np.searchsorted(dealt, dealt[::_BATCH] >> 32 << 32))
    del dealt
    key = key.take(rows)

    def finish(span: tuple[int, int]) -> None:
        order = np.argsort(key[slice(*span)])
        for values in (rows, key):
            values[slice(*span)] = values[slice(*span)][order]

    in_threads(finish, pairwise([*edges, len(key)]))
    return rows, key


def _packed(columns: Sequence[pl.Series]) -> tuple[Array, int]:
    """One integer a row that sorts as the columns do, and the size of its last digit."""
    key, span = _digits(columns[0])
    size = span
    for column in columns[1:]:
        digits, size = _digits(column)
        if span * size > _LIMIT:
            key, span = _ranks(key)
        if span * size > _LIMIT:
            digits, size = _ranks(digits)
        key *= size
        key += digits
        span *= size
    return key, size


def _digits(column: pl.Series) -> tuple[Array, int]:
    """Integers from 0 in the order of the values, with nulls last, and their span."""
    values = column.to_numpy()
    if values.dtype.kind == "f":
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if np.isnan(low):
            return np.zeros(len(values), np.int64), 1
        values = (
            np.where(np.isnan(values), high + max(1.0, abs(high) * 1e-15), values) if column.has_nulls() else values
        )
        if max(abs(low), abs(high)) > 2**52 or (values != np.rint(values)).any():
            return _ranks(values)
    digits = values.astype(np.int64)
    digits -= digits.min()
    return digits, int(digits.max()) + 1


def _ranks(values: Array) -> tuple[Array, int]:
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks.astype(np.int64, copy=False), len(distinct)


def _starts(values: Array) -> Array:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _settle_ties(frame: pl.DataFrame, rows: Array, key: Array, ties: Sequence[str], mixed: Sequence[str]) -> None:
    repeat = ~_starts(key)
    tied = np.flatnonzero(repeat | np.append(repeat[1:], False))
    if not len(tied):
        return
    alike = pl.DataFrame([frame[name] for name in ("student", "question", *ties, *mixed)])[rows[tied]]
    columns = [alike[name] for name in ties]
    # numpy would make floats of long integers that have nulls, and cannot sort text that has them.
    columns = [column.rank("dense") if column.dtype in (pl.String, pl.Int64) else column for column in columns]
    if mixed:
        luck = pl.struct(*alike.columns, copy=pl.int_range(pl.len()).over(alike.columns)).hash()
        columns.append(alike.select(luck).to_series())
    rows[tied] = rows[tied][np.lexsort([rows[tied], *(column.to_numpy() for column in columns[::-1]), key[tied]])]
