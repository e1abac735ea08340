"""The leak audit: change what a feature must not depend on, compute it again, and compare."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.ordering import arrange
from pipeline.data.split import HOLDOUT, TRAIN, TUNE
from pipeline.featurize.blocks import Blocks
from pipeline.featurize.crossfit import Crossfit, as_rows, fit_states, hide_outcomes, transform_with
from pipeline.featurize.family import State
from pipeline.featurize.stage import CommonArguments, FeatureStage, label_free
from pipeline.featurize.view import View

_STUDENTS, _ANSWERS_EACH, _BLOCKS, _SCORED_ALONE = 60, 150, 2, 3
# In each run of ten answers, these take the time and order of the one before, and these its question and setting.
_CYCLE, _TIED, _REPEATED = 10, [1, 2, 6], [1, 4, 6, 9]


@dataclass(frozen=True)
class Finding:
    column: str
    problem: str


@dataclass(frozen=True)
class Audit:
    """A sample of the log with a fixed split. The last of `stages` is audited, with its constants held fixed."""

    stages: Sequence[FeatureStage]
    log: pl.DataFrame
    blocks: Blocks
    common: CommonArguments

    @classmethod
    def on_sample(cls, whole: Crossfit) -> "Audit":
        kept = _sample(whole.log, whole.blocks.role)
        log = arrange(_planted(whole.log[kept], whole.common).with_columns(_at=kept).drop("step"))
        kept = log["_at"].to_numpy()
        blocks = replace(whole.blocks.subset(kept), count=_BLOCKS, max_rows=4 * len(kept))
        return cls(whole.stages, log.select(whole.log.columns), blocks, whole.common)

    def findings(self) -> Iterator[Finding]:
        before, train = self._columns(self.log), self.blocks.train
        problem = "changes from one run to the next on the same data. Seed any randomness."
        yield from _changed(before, self._columns(self.log), problem)
        for probes in (self._probes, *[self._ends] * self.blocks.forecast):
            yield from self._altering(probes, probes, before, "changes when the row's own result changes.")
        yield from self._altering(~train, train, before, "changes on train rows when tune or holdout labels change.")
        if self.blocks.forecast:
            yield from self._future(before)
        yield from self._company()
        if (crossfit := self.crossfit(self.log)).has_one_pass:
            problem = "differs between crossfit() and the loop over fit() and transform()."
            yield from _changed(before, crossfit.columns(one_pass=False), problem)

    def crossfit(self, log: pl.DataFrame) -> Crossfit:
        return Crossfit(self.stages, log, self.blocks, self.common)

    def _columns(self, log: pl.DataFrame) -> pl.DataFrame:
        return self.crossfit(log).columns()

    @cached_property
    def _states(self) -> dict[str, State]:
        return fit_states(self.stages, self.log.filter(self.blocks.train), self.common, {})

    @cached_property
    def _first_block(self) -> Array:
        return np.asarray(self.blocks.block == self.blocks.block[self.blocks.train].min())

    @cached_property
    def _probes(self) -> Array:
        """Rows that share a pass, and so may not see one another. Under forecast there is one for each student."""
        if not self.blocks.forecast:
            return self._first_block
        # Each falls at the next place in the cycle of planted ties.
        return self._one_each(lambda turn, counts: counts // (2 * _CYCLE) * _CYCLE + turn % _CYCLE)

    @property
    def _ends(self) -> Array:
        """First and last answers in turn. A feature that has no history to use there may fall back on the row."""
        return self._one_each(lambda turn, counts: -(turn % 2))

    def _one_each(self, place: Callable[[Array, Array], Array]) -> Array:
        """A row of each student in the first block, placed by the student's turn and their number of rows."""
        rows = np.flatnonzero(self._first_block)
        _, starts, counts = np.unique(self.log["student"].to_numpy()[rows], return_index=True, return_counts=True)
        chosen: Array = starts + place(np.arange(len(counts)), counts) % counts
        return np.isin(np.arange(len(self.log)), rows[chosen])

    def _altering(self, altered: Array, watched: Array, before: pl.DataFrame, problem: str) -> Iterator[Finding]:
        """What changes on the `watched` rows when all that is unknown of the `altered` ones is different."""
        for shift in (25, -25) if self.common.catalog.signals else (25,):
            others = {"correct": 1 - pl.col("correct")}
            others["option"] = (pl.col("option") + 1) % max(self.common.catalog.size("option"), 1)
            changed = (
                pl.when(pl.Series(altered))
                .then(others.get(name, _another_number(name, shift)))
                .otherwise(name)
                .cast(self.log[name].dtype)
                .alias(name)
                for name in self.common.availability.unknown
                if name in self.log
            )
            after = self._columns(self.log.with_columns(changed))
            yield from _changed(before, after, problem, watched, watched)

    def _future(self, before: pl.DataFrame) -> Iterator[Finding]:
        probes, view = self._probes, View(self.log)
        probe_step = view.total((probes * (view.ints("step") + 1))[:, None])[:, 0] - 1
        later = (probe_step >= 0) & (view.ints("step") >= probe_step) & ~probes
        problem = "changes when the student's later or simultaneous"
        yield from self._altering(later, probes, before, f"{problem} results change.")
        # Label-free state is fitted once on all train rows, so it is held fixed here, as it is when scoring.
        fixed = {stage.name: self._states[stage.name] for stage in self.stages if label_free(stage, self.stages)}
        fewer = Crossfit(
            self.stages,
            self.log.filter(~later),
            self.blocks.subset(~later),
            self.common,
            lambda name, _: fixed.get(name),
        )
        yield from _changed(before, fewer.columns(), f"{problem} answers are removed.", probes, probes[~later])

    def _company(self) -> Iterator[Finding]:
        wanted = np.arange(len(self.log)) % 3 == 0
        rows = as_rows(hide_outcomes(self.log, self.blocks.forecast | ~wanted, self.common.availability), wanted)
        students = rows["student"].to_numpy()[wanted]
        together, chosen = transform_with(self.stages, self._states, rows, self.common), np.unique(students)
        for student in chosen[:: max(len(chosen) // _SCORED_ALONE, 1)]:
            alone = transform_with(self.stages, self._states, rows.filter(student=student), self.common)
            problem = "depends on which other students are scored with it. Move that work into fit()."
            yield from _changed(together, alone, problem, students == student)


def _sample(log: pl.DataFrame, role: Array) -> Array:
    """Rows of students who share questions and classes, so that statistics across students have something to go on."""
    alike = [name for name in ("group", "question") if name in log]
    first = log.select("student", *alike).filter(pl.col("student").is_first_distinct()).sort(*alike, "student")
    picked = []
    for each, share in ((TRAIN, 1.0), (TUNE, 0.2), (HOLDOUT, 0.2)):
        having = log["student"].filter(role == each).unique()
        picked.append(first["student"].filter(first["student"].is_in(having.implode())).head(int(_STUDENTS * share)))
    rows = log.select("student", role=role).with_row_index()
    rows = rows.filter(pl.col("student").is_in(pl.concat(picked).implode()))
    return rows.filter(pl.int_range(pl.len()).over("student", "role") < _ANSWERS_EACH)["index"].to_numpy()


def _planted(log: pl.DataFrame, common: CommonArguments) -> pl.DataFrame:
    """The sample with tied times and repeated questions, which a leak may need and the real rows may lack."""
    place, own = pl.int_range(pl.len()).over("student") % _CYCLE, {"student", "step", *common.availability.unknown}

    def planted(name: str) -> pl.Expr:
        copied = place.is_in(_TIED if name in ("time", "order") else _REPEATED)
        return pl.col(name).gather(pl.when(~copied).then(pl.int_range(pl.len())).forward_fill())

    return log.with_columns(planted(name) for name in log.columns if name not in own)


def _another_number(name: str, shift: int) -> pl.Expr:
    """A value well above or below the cell's, and zero where it was not, so that any threshold is crossed."""
    return pl.col(name).fill_null(0).abs() * 10 + shift if shift > 0 else (pl.col(name).fill_null(1) == 0) * shift


def _changed(
    before: pl.DataFrame, after: pl.DataFrame, problem: str, was: Array | None = None, now: Array | None = None
) -> Iterator[Finding]:
    """The columns that differ between the rows `was` of `before` and the rows `now` of `after`."""

    def values(frame: pl.DataFrame, name: str, rows: Array | None) -> Array:
        column = frame[name].cast(pl.Float64).to_numpy()
        return column if rows is None else column[rows]

    for name in before.columns:
        if name not in after or _differ(values(before, name, was), values(after, name, now), before[name]):
            yield Finding(name, problem)


def _differ(old: Array, new: Array, column: pl.Series) -> bool:
    """By more than rounding. Trees ignore scale and origin, so a change is also judged against the column's range."""
    every = column.cast(pl.Float64).to_numpy()
    span = np.ptp(finite) if len(finite := every[np.isfinite(every)]) else 0
    tolerances = ((1e-4, 1e-5), (2e-6, 1e-3 * span + 1e-12))
    return not all(np.allclose(old, new, relative, absolute, equal_nan=True) for relative, absolute in tolerances)


def audit(crossfit: Crossfit) -> None:
    """Raise an error that names the file and column of the first leak in the last stage."""
    trial = Audit.on_sample(crossfit)
    trial.crossfit(trial.log).calibrate()
    for finding in trial.findings():
        raise crossfit.stage.family.error(f"the leak audit failed: column '{finding.column}' {finding.problem}")
