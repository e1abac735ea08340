"""The mastery table, and the paths that led to it, under the user's own ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array, in_threads
from pipeline.data.catalog import Catalog
from pipeline.latent.mastery import Mastery, memberships

ALL_SUBJECTS = "All subjects"
TREND_ANSWERS = 10
_BATCH_ROWS = 50_000
_PAIR = ["student", "subject"]


@dataclass(frozen=True)
class Cohort:
    """Some `students`, as sorted codes, and their `answers`, sorted as a log is.

    `now` holds the time at which each student is described, or NaN for just after their last answer. `notes`
    and `warnings` say what reading their history found. Given `subjects`, only those and `everything` are described.
    """

    model: Mastery
    catalog: Catalog
    students: Array
    answers: pl.DataFrame
    now: Array
    notes: Sequence[str]
    warnings: Sequence[str]
    subjects: Array | None = None

    @property
    def everything(self) -> int:
        """The code that stands for all subjects together."""
        return self.catalog.size("subject")

    def batches(self, most_students: int = _BATCH_ROWS) -> Iterator["Cohort"]:
        student, places = self.answers["student"].to_numpy(), np.arange(len(self.students))
        starts = np.append(np.searchsorted(student, self.students), len(student))
        batch = (starts[:-1] + places * (self.everything + 1) // 4) // _BATCH_ROWS + places // most_students
        for part in np.split(places, np.flatnonzero(np.diff(batch)) + 1):
            first, last = (starts[part[0]], starts[part[-1] + 1]) if len(part) else (0, 0)
            yield replace(self, students=self.students[part], answers=self.answers[first:last], now=self.now[part])

    @cached_property
    def practice(self) -> pl.DataFrame:
        """A row for each answer and each subject that it counts towards, with the number of `later` ones."""
        row, subject = memberships(self.answers, self.catalog).tocoo().coords
        row, subject = row[kept := self._described[subject]], subject[kept]
        timed = self.answers if "time" in self.answers else self.answers.with_columns(time=pl.lit(None, pl.Float64))
        rows: pl.DataFrame = timed.select("student", "step", "time")[row].with_columns(
            subject=pl.Series(subject, dtype=pl.Int32)
        )
        return rows.with_columns(later=pl.int_range(pl.len()).reverse().over(_PAIR))

    @cached_property
    def _described(self) -> Array:
        codes = np.arange(self.everything)
        return np.append(np.isin(codes, codes if self.subjects is None else self.subjects), True)

    def moments_now(self, every_subject: bool) -> pl.DataFrame:
        """Each student's present moment in each subject, or in each that they have met."""
        students = pl.DataFrame({"student": self.students, "time": self.now}, {"student": pl.Int32, "time": pl.Float64})
        last = self.practice.filter(later=0, subject=self.everything).select("student", "step", last="time")
        students = students.join(last, on="student", how="left").select(
            "student",
            step=pl.col("step").fill_null(-1) + 1,
            time=pl.col("time").fill_nan(None).fill_null(pl.col("last")),
        )
        filled = np.diff(self.model.shares.indptr) > 0
        shown = np.flatnonzero(filled & self._described) if every_subject else [self.everything]
        pairs = students.select("student").join(pl.DataFrame({"subject": shown}, {"subject": pl.Int32}), how="cross")
        met = self.practice.group_by(_PAIR).agg(answers=pl.len().cast(pl.Int64))
        pairs = pairs.join(met, on=_PAIR, how="full", coalesce=True).fill_null(0)
        return pairs.join(students, on="student").sort(_PAIR)


def standings(cohort: Cohort, every_subject: bool) -> pl.DataFrame:
    """A coded row for each student and subject. docs/mastery.md lists the columns."""
    return pl.concat(in_threads(lambda batch: _standings(batch, every_subject), cohort.batches()))


def _standings(cohort: Cohort, every_subject: bool) -> pl.DataFrame:
    now, unknown = cohort.moments_now(every_subject), pl.lit(None, pl.Float64)
    if not cohort.model.tracker.ordered:
        return cohort.model.at(cohort.answers, now).drop("step", "time").with_columns(trend=unknown, faded=unknown)
    recent = cohort.practice.filter(pl.col("later") < TREND_ANSWERS)
    before = recent.unique(_PAIR, keep="first", maintain_order=True)
    after = recent.filter(later=0).with_columns(pl.col("step") + 1)
    moments = [frame.with_columns(when=when) for when, frame in enumerate([now, before, after])]
    found = cohort.model.at(cohort.answers, pl.concat(moments, how="diagonal"))
    table = found.filter(when=0).select(*_PAIR, "answers", "mastery", "low", "high")
    for when, name in ((1, "before"), (2, "after")):
        earlier = found.filter(when=when).select(*_PAIR, pl.col("mastery").alias(name))
        table = table.join(earlier, on=_PAIR, how="left", maintain_order="left")
    changes = {"trend": pl.col("mastery") - pl.col("before"), "faded": (pl.col("after") - pl.col("mastery")).clip(0)}
    return table.with_columns(**changes).drop("before", "after")


def paths(cohort: Cohort, subjects: Sequence[int], points: int) -> pl.DataFrame:
    """Mastery of `subjects` before a student's first answer in each, after up to `points` evenly spread ones, and now.

    `answers` counts those behind each point.
    """

    def of(batch: Cohort) -> pl.DataFrame:
        chosen = pl.col("subject").is_in(subjects)
        count = pl.len().over(_PAIR)
        rows = batch.practice.filter(chosen).with_columns(answers=count - pl.col("later"), count=count)
        stage = (pl.col("answers") * points - 1) // pl.col("count")
        marks = rows.with_columns(stage=stage).unique([*_PAIR, "stage"], keep="last", maintain_order=True)
        now = batch.moments_now(every_subject=False).filter(chosen, pl.col("answers") > 0)
        start = rows.filter(answers=1).with_columns(answers=0)
        parts = [start, marks.filter(pl.col("later") > 0).with_columns(pl.col("step") + 1), now]
        moments = pl.concat([part.select(*_PAIR, "answers", "step", "time") for part in parts], how="vertical_relaxed")
        return batch.model.at(batch.answers, moments).sort(*_PAIR, "answers")

    return pl.concat(in_threads(of, cohort.batches()))


def named(table: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """A coded table under the user's ids, with `subject_id` and the subject's name in `subject`."""
    subject = table["subject"].set(table["subject"] == catalog.size("subject"), None)
    return table.select(
        student=catalog.ids["student"].gather(table["student"]),
        subject_id=catalog.ids.get("subject", pl.Series(dtype=pl.String)).gather(subject),
        subject=catalog.subject_names.gather(subject).fill_null(ALL_SUBJECTS),
    ).hstack(table.drop(_PAIR))
