"""Putting the rows to score among their students' other answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.ordering import arrange
from pipeline.featurize.stage import without

PLACE, _SOURCE = "_place", "_source"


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
        return without(self.answers[rows], ["step"])


def merge(
    others: Sequence[pl.DataFrame], scored: pl.DataFrame, moment: Sequence[str], outcomes: Sequence[str]
) -> pl.DataFrame:
    """One sorted log. `scored` has `_place`. An answer that several frames hold is kept from the last of them.

    It is recognised by its id, or by its student, question and `moment`. No place among ties depends on `outcomes`.
    """
    frames = [scored, *(frame.hstack([scored[PLACE].clear(len(frame))]) for frame in others[::-1])]
    rows = pl.concat(frames)
    source = pl.Series(_SOURCE, np.repeat(np.arange(len(frames)), [len(frame) for frame in frames]))
    for names in (["answer_id"], moment):
        identity = [name for name in names if name in rows]
        # Only where two frames both identify their answers can one repeat the other's.
        if sum(any(frame[name].null_count() < len(frame) for name in identity) for frame in frames) > 1:
            first = pl.col(_SOURCE) == pl.col(_SOURCE).min().over("student", "question", *identity)
            kept = rows.with_columns(source).select(pl.all_horizontal(pl.col(identity).is_null()) | first).to_series()
            rows, source = rows.filter(kept), source.filter(kept)
    ties = sorted(set(rows.columns) - {"student", "question", "time", "order", *outcomes, PLACE})
    return arrange(rows, ties, [name for name in outcomes if name in rows])
