"""Putting the rows to score among their students' other answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.ordering import arrange

PLACE = "_place"


@dataclass(frozen=True)
class KnownAnswers:
    """The saved log, which is sorted by student."""

    answers: pl.DataFrame

    @cached_property
    def _starts(self) -> Array:
        return np.concatenate([[0], np.cumsum(np.bincount(self.answers["student"].to_numpy()))])

    def counts(self, students: Array) -> Array:
        last = len(self._starts) - 1
        return np.asarray(self._starts[np.minimum(students + 1, last)] - self._starts[np.minimum(students, last)])

    def of(self, students: Array) -> pl.DataFrame:
        counts = self.counts(students)
        first = self._starts[np.minimum(students, len(self._starts) - 1)]
        rows: Array = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        return self.answers[rows].drop("step")


def merge(others: Sequence[pl.DataFrame], scored: pl.DataFrame) -> pl.DataFrame:
    """One sorted log. `scored` has `_place`, and all of its rows are kept; another copy of any answer is dropped."""
    rows = pl.concat(
        [scored, *(frame.with_columns(pl.lit(None, scored[PLACE].dtype).alias(PLACE)) for frame in reversed(others))]
    )
    for names in (["answer_id"], ["time", "order"]):
        if identity := [name for name in names if name in rows]:
            unidentified = pl.all_horizontal(pl.col(identity).is_null())
            first = pl.struct("student", "question", *identity).is_first_distinct()
            rows = rows.filter(pl.col(PLACE).is_not_null() | unidentified | first)
    ties = sorted(set(rows.columns) - {"student", "question", "time", "order", "correct", "option", PLACE})
    return arrange(rows, [*ties, *(name for name in ("correct", "option") if name in rows)])
