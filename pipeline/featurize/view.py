"""A frame of rows as arrays, with the passes over a student's answers that most families need."""

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.featurize import running
from pipeline.featurize.index import Index
from pipeline.latent.runs import run_starts

MISSING = -1
_FEW_ROWS = 20_000
_STORED_AS = {"f": np.float32, "b": np.int8}
_NULL_BITS = np.iinfo(np.int32).min


class View:
    """Wraps `rows` or `source`, which are sorted by student and step. Its methods' keys are within a student."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.rows = rows
        self._bits: dict[str, Array] = {}
        self._codes: dict[tuple[str, ...], tuple[Array, int]] = {}

    def __len__(self) -> int:
        return self.rows.height

    def __contains__(self, name: str) -> bool:
        return name in self.rows

    def ints(self, name: str) -> Array:
        """A coded column, with -1 where it is null or absent."""
        if name not in self:
            return np.full(len(self), MISSING, np.int32)
        return _filled(self.rows[name].cast(pl.Int32), MISSING)

    def floats(self, name: str) -> Array:
        """A column with NaN where it is null or absent."""
        return self.rows[name].cast(pl.Float64).to_numpy(writable=True) if name in self else np.full(len(self), np.nan)

    def bits(self, name: str) -> Array:
        """Any numeric column as Int32 values that are equal where it is. Null is a value of its own."""
        if name not in self._bits:
            column = self.rows[name]
            if column.dtype.is_float():
                floats = column.cast(pl.Float32).to_numpy() + np.float32(0)
                values = np.where(np.isnan(floats), np.float32(np.inf), floats).view(np.int32)
            else:
                values = _filled(column.cast(pl.Int32, wrap_numerical=True), _NULL_BITS, writable=False)
            # Read-only throughout, so that each kernel is compiled for one type of array.
            values.flags.writeable = False
            self._bits[name] = values
        return self._bits[name]

    @cached_property
    def student(self) -> Array:
        return self.ints("student")

    @cached_property
    def question(self) -> Array:
        return self.ints("question")

    @cached_property
    def correct(self) -> Array:
        """1, 0, or -1 where the label is hidden."""
        return self.ints("correct").astype(np.int8)

    @cached_property
    def seen(self) -> Array:
        return self.correct >= 0

    @cached_property
    def wanted(self) -> Array:
        """The positions of the wanted rows."""
        return np.flatnonzero(self.rows["wanted"].to_numpy())

    @cached_property
    def moment(self) -> Array:
        """A number that rises at each new step or student."""
        changed = np.ones(len(self), bool)
        student, step = self.bits("student"), self.ints("step")
        changed[1:] = (student[1:] != student[:-1]) | (step[1:] != step[:-1])
        return np.cumsum(changed, dtype=np.int32)

    @cached_property
    def chronology(self) -> tuple[Array, Array]:
        """The rows' positions in order of time, across students, and those times. A row with none comes last."""
        times = self.rows["time"].fill_null(np.inf)
        order = times.arg_sort()
        return order.to_numpy(), times.gather(order).to_numpy()

    def codes(self, *key: str) -> tuple[Array, int]:
        """A dense code for each (student, key), and how many there are."""
        if key not in self._codes:
            index, codes = Index.build([self.bits(name) for name in dict.fromkeys(("student", *key))])
            self._codes[key] = codes, len(index)
        return self._codes[key]

    def distinct(self, *key: str) -> tuple[Array, Array]:
        """A dense code for each value of the key, across students, and the first row with each code."""
        _, codes = Index.build([self.bits(name) for name in key])
        return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))

    def total(self, values: Array, *key: str) -> Array:
        """For each row, the sum of `values` (rows x columns) over all the student's rows with its key."""
        codes, count = self.codes(*key)
        sums = np.zeros((count, values.shape[1]))
        running.tally(codes, _matrix(values), sums)
        return sums.take(codes, axis=0)

    def earlier(self, values: Array, *key: str, keep: float = 1.0) -> Array:
        """The same sum over strictly earlier steps. With `keep` under 1, older answers count for less."""
        codes, count = self.codes(*key)
        return _earlier(codes, count, self.moment, values, keep)

    def later(self, values: Array, *key: str, keep: float = 1.0) -> Array:
        """The same sum over strictly later steps, which only completion may use."""
        codes, count = self.codes(*key)
        return _earlier(codes[::-1].copy(), count, self.moment[::-1].copy(), values[::-1], keep)[::-1]

    def known(self, values: Array, protocol: str, *key: str) -> Array:
        """The sum over the rows that the protocol lets each row see."""
        return self.earlier(values, *key) if protocol == "forecast" else self.total(values, *key)

    def count_earlier(self, *key: str) -> Array:
        return self.earlier(np.ones((len(self), 1), np.float32), *key)[:, 0].astype(np.int32)

    def previous(self, *key: str) -> Array:
        """The position of the student's latest strictly earlier row with the same key, or -1."""
        codes, count = self.codes(*key)
        return _previous(codes, count, self.moment)

    def previous_unlike(self, *key: str) -> Array:
        """The position of the student's latest strictly earlier row with another key, or -1."""
        (codes, _), previous = self.codes(*key), self.previous()
        starts = run_starts(codes)
        before_run = np.repeat(starts[:-1] - 1, np.diff(starts))
        found = np.where(at(codes, previous, MISSING) == codes, at(before_run, previous, MISSING), previous)
        return np.where(at(self.student, found, MISSING) == self.student, found, MISSING)

    def first(self, *key: str) -> Array:
        """The position of the student's first row with the same key, which may be the row itself."""
        codes, count = self.codes(*key)
        first = np.empty(count, np.int32)
        first[codes[::-1]] = np.arange(len(codes) - 1, -1, -1, dtype=np.int32)
        return first.take(codes)

    def following(self, *key: str) -> Array:
        """The position of the student's first strictly later row with the same key, or -1."""
        codes, count = self.codes(*key)
        found = _previous(codes[::-1].copy(), count, self.moment[::-1].copy())[::-1]
        return np.where(found < 0, MISSING, len(self) - 1 - found)

    def residuals(self, expected: str = "_expected") -> Array:
        """Each visible answer's y - p and p(1 - p), where p is the column named. Hidden answers give zeros."""
        p = self.rows[expected].to_numpy()
        return np.column_stack([(self.correct - p) * self.seen, p * (1 - p) * self.seen])

    def frame(self, columns: Mapping[str, Array | pl.Series], needed: Collection[str] | None = None) -> pl.DataFrame:
        """What `transform` returns. Each column covers all rows or the wanted ones. A matrix is per option.

        With `needed`, other columns are left out.
        """
        wanted = self.rows["wanted"]
        series = [self.rows["row"].filter(wanted)]
        for name, values in columns.items():
            if needed is not None and name not in needed and len(values.shape) == 1:
                continue
            if isinstance(values, pl.Series):
                series.append((values.filter(wanted) if len(values) > len(self.wanted) else values).alias(name))
                continue
            picked = values if len(values) == len(self.wanted) else values[self.wanted]
            picked = picked.astype(_STORED_AS.get(picked.dtype.kind, picked.dtype), copy=False)
            named = {name: picked} if picked.ndim == 1 else {f"{name}@{k}": each for k, each in enumerate(picked.T)}
            series += [pl.Series(name, each) for name, each in named.items() if needed is None or name in needed]
        return pl.DataFrame(series)


def at(values: Array, positions: Array, missing: float = np.nan) -> Array:
    """`values[positions]`, with `missing` where a position is -1 or past the end."""
    if len(values) == 0:
        return np.full((len(positions), *values.shape[1:]), missing)
    inside = (positions >= 0) & (positions < len(values))
    return np.where(inside.reshape(-1, *[1] * (values.ndim - 1)), values.take(positions, axis=0, mode="clip"), missing)


def local_time(catalog: Catalog) -> pl.Expr:
    """`time` as the students' own clocks show it, in seconds, for taking hours and days from."""
    if catalog.timezone == "UTC":
        return pl.col("time")
    stamp = (pl.col("time") * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(catalog.timezone)
    return stamp.dt.replace_time_zone(None).dt.epoch("ms") / 1000


def _filled(column: pl.Series, missing: int, writable: bool = True) -> Array:
    """Int32 values. A polars expression costs more to start than numpy takes over a few students' rows."""
    if not column.has_nulls():
        return column.to_numpy(writable=writable)
    if len(column) > _FEW_ROWS:
        return column.fill_null(missing).to_numpy(writable=writable)
    floats = column.to_numpy()
    return np.where(np.isnan(floats), missing, floats).astype(np.int32)


def _matrix(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32)


def _earlier(codes: Array, count: int, moment: Array, values: Array, keep: float) -> Array:
    out = np.empty(values.shape, np.float32)
    running.earlier(codes, moment, _matrix(values), keep, np.zeros((count, values.shape[1])), out)
    return out


def _previous(codes: Array, count: int, moment: Array) -> Array:
    out = np.empty(len(codes), np.int32)
    running.previous(codes, moment, np.full(count, MISSING, np.int32), out)
    return out
