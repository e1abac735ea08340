"""The served model's results by subject, by length of history and by student group."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.intervals import Estimate
from pipeline.report.holdout import RASCH, Holdout
from pipeline.training.evaluation import CHOSEN
from pipeline.training.metrics import auc

SMALLEST_GROUP = 10
MOST_SUBJECTS = 25
_GROUPS = {"gender": "Gender", "premium": "Pupil premium", "group": "Class"}
GROUP_COLUMNS = ("birth", "time", *_GROUPS)
_MOST_GROUPS = 12
_UNKNOWN, _OTHERS = "not given", "all others"
_HISTORY_EDGES = (0, 1, 5, 10, 20, 50, 100, 200, 500)
_AGE_EDGES = (4, 9, 11, 13, 15, 17, 19)
_OLDEST, _YEAR = 100, 365.25 * 86_400

Part: TypeAlias = tuple[str, Array]
"""A label, and positions in the holdout."""


@dataclass(frozen=True)
class Slice:
    """`bias` is the predicted share right minus the real one, and `gain` is the log loss saved over the baseline."""

    label: str
    answers: int
    students: int
    right: float
    bias: Estimate
    log_loss: float
    auc: float | None
    gain: Estimate


class Slicer:
    """Scores parts of the holdout, but never one with fewer than `fewest` students."""

    def __init__(self, holdout: Holdout, fewest: int = SMALLEST_GROUP, baseline: str = RASCH) -> None:
        self._holdout, self._fewest, self._losses = holdout, fewest, holdout.losses(CHOSEN)
        self._bias, self._gain = holdout.chances(CHOSEN) - holdout.y, holdout.losses(baseline) - self._losses

    def by_subject(self, tags: pl.Series, catalog: Catalog) -> list[Slice]:
        """The subjects with most answers. An answer counts in each of its own, and one that all share is skipped."""
        n_lists = len(catalog.tag_starts) - 1
        lists = tags.fill_null(n_lists).to_numpy()
        owner = np.repeat(np.arange(n_lists), np.diff(catalog.tag_starts))
        sizes = np.bincount(catalog.tag_subjects, np.bincount(lists, minlength=n_lists)[owner])
        found: list[Slice] = []
        for subject in np.argsort(-sizes, kind="stable")[: 4 * MOST_SUBJECTS].tolist():
            if self._fewest <= sizes[subject] < len(lists) and len(found) < MOST_SUBJECTS:
                has_it = np.bincount(owner[catalog.tag_subjects == subject], minlength=n_lists + 1) > 0
                found += self._scored([(catalog.subject_names[subject], np.flatnonzero(has_it.take(lists)))])
        return found

    def by_history(self, lengths: Array) -> list[Slice]:
        return self._by_band(lengths, _HISTORY_EDGES)

    def by_group(self, answers: pl.DataFrame, catalog: Catalog) -> dict[str, list[Slice]]:
        """`answers` holds the held-out rows' `GROUP_COLUMNS`, as far as the log has them."""
        found = {}
        if "birth" in answers and catalog.calendar:
            years = ((answers["time"] - answers["birth"]) / _YEAR).to_numpy()
            found["Age"] = self._by_band(np.where(years < _OLDEST, years, -1), _AGE_EDGES)
        for column, title in _GROUPS.items():
            if column in answers:
                found[title] = self._by_code(answers[column].fill_null(-1).to_numpy(), catalog.ids[column].to_list())
        return found

    def _by_band(self, values: Array, edges: Sequence[int]) -> list[Slice]:
        """`edges` are the bands' starts, and a value below the first is unknown. A small band joins its neighbour."""
        kept = [edges[0]]
        for edge in edges[1:]:
            sides = ((values >= kept[-1]) & (values < edge), values >= edge)
            if all(self._anonymous(np.flatnonzero(side)) for side in sides):
                kept.append(edge)
        labels = [f"{low} to {end - 1}" if end - low > 1 else str(low) for low, end in pairwise(kept)]
        return self._by_code(np.digitize(values, kept) - 1, [*labels, f"{kept[-1]} or more"])

    def _by_code(self, codes: Array, labels: Sequence[str]) -> list[Slice]:
        """Each label's rows, with -1 for no label. Small groups are pooled.

        The pool takes in further groups until it is large enough itself. Otherwise its results could be had by
        subtracting the rest from the total.
        """
        names, codes = [_UNKNOWN, *labels], codes + 1
        sizes = np.bincount(codes)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS].tolist()
        rows = {code: np.flatnonzero(codes == code) for code in largest}
        shown = [code for code in largest if self._anonymous(rows[code])]
        while len(rest := np.flatnonzero(~np.isin(codes, shown))) and shown and not self._anonymous(rest):
            shown.pop()
        parts = [(names[code], rows[code]) for code in sorted(shown, key=lambda code: (not code, code))]
        return self._scored([*parts, (_OTHERS, rest)]) if shown else []

    def _anonymous(self, rows: Array) -> bool:
        return self._holdout.resampler[rows].students >= self._fewest

    def _scored(self, parts: Sequence[Part]) -> list[Slice]:
        return [self._score(label, rows) for label, rows in parts if self._anonymous(rows)]

    def _score(self, label: str, rows: Array) -> Slice:
        resampler, y = self._holdout.resampler[rows], self._holdout.y[rows]
        return Slice(
            label,
            len(rows),
            resampler.students,
            float(y.mean()),
            resampler.mean(self._bias[rows]),
            float(self._losses[rows].mean()),
            auc(y, self._holdout.logits(CHOSEN)[rows]),
            resampler.mean(self._gain[rows]),
        )


def history_lengths(student: Array, step: Array, at: Array, visible: Array | None) -> Array:
    """How many of the student's answers the rows `at` were predicted from: the `visible`, or with None the earlier."""
    if visible is not None:
        return np.asarray(np.bincount(student[visible], minlength=student[-1] + 1)[student[at]])
    moment = student.astype(np.int64) << 32 | step
    return np.asarray(np.searchsorted(moment, moment[at]) - np.searchsorted(student, student[at]))
