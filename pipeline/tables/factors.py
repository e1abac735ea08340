"""Numbering a column's distinct values, so that each is parsed once and joins become array look-ups."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from pipeline.compiled import Array, R, T, in_threads

_ROWS_WORTH_THREADS = 50_000


def each_column(function: Callable[[T], R], columns: Iterable[T], rows: int) -> list[R]:
    """Map over the columns of a table, in threads if it has enough `rows` to pay for starting them."""
    return in_threads(function, columns) if rows >= _ROWS_WORTH_THREADS else list(map(function, columns))


def gathered(columns: Iterable[pl.Series], rows: pl.Series | Array) -> pl.DataFrame:
    """These `rows` of the columns. A few are taken in one call, and many a column to a thread."""
    if len(rows) < _ROWS_WORTH_THREADS:
        # polars cannot index by a signed Series that is all null.
        rows = rows.cast(pl.UInt32) if isinstance(rows, pl.Series) else rows
        return frame[rows] if (frame := pl.DataFrame(list(columns))).width else frame
    return pl.DataFrame(in_threads(lambda column: column.rechunk().gather(rows), columns))


def factorise(cells: pl.Series, few: int = 64) -> tuple[pl.Series, pl.Series]:
    """The distinct texts or integers, and each cell's position among them. Up to `few` are left as they are."""
    if len(cells) <= few:
        places = [None if cell is None else at for at, cell in enumerate(cells.to_list())]
        return cells, pl.Series(places, dtype=pl.UInt32)
    if _is_small(cells, 4 * len(cells)):
        return _factorise_small(cells.cast(pl.UInt32, wrap_numerical=True))
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if cells.dtype == pl.String:
        return distinct, cells.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
    return distinct, cells.replace_strict(distinct, pl.int_range(len(distinct), dtype=pl.UInt32, eager=True))


def _is_small(cells: pl.Series, bound: int) -> bool:
    """Whether the cells are integers that can index a table of about `bound` entries."""
    low, high = (cells.min(), cells.max()) if cells.dtype.is_integer() else (None, None)
    return isinstance(low, int) and isinstance(high, int) and 0 <= low <= high < min(bound, 1 << 31)


def _factorise_small(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A table indexed by value is several times faster than hashing."""
    values = cells.drop_nulls().to_numpy()
    present = np.zeros(int(values.max(initial=0)) + 1, bool)
    present[values] = True
    places = pl.Series(cells.name, np.cumsum(present, dtype=np.uint32) - present)
    return pl.Series(cells.name, np.flatnonzero(present)), places.gather(cells)


def dense(columns: list[pl.Series]) -> tuple[list[Array], int]:
    """Small integers that are equal where the ids are, with 0 for a missing id, and a bound on them."""
    rows = sum(map(len, columns))
    if all(_is_small(column, 8 * rows) for column in columns):
        codes = [(column + 1).fill_null(0).cast(pl.UInt32).to_numpy() for column in columns]
    else:
        same = all(column.dtype == columns[0].dtype for column in columns)
        _, index = factorise(pl.concat(column if same else column.cast(pl.String) for column in columns), few=0)
        codes = np.split(
            (index + 1).fill_null(0).to_numpy(), np.cumsum([len(column) for column in columns[:-1]], dtype=int)
        )
    return codes, 1 + max(int(each.max(initial=0)) for each in codes)
