"""Cross-fitting: the engine's loop over `fit` and `transform`, which decides what labels each call sees."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.availability import Availability
from pipeline.featurize.blocks import Blocks, Pass
from pipeline.featurize.family import State
from pipeline.featurize.stage import CommonArguments, FeatureStage, label_free, needed_from, with_upstream, without


def as_rows(answers: pl.DataFrame, wanted: Array | bool = True) -> pl.DataFrame:
    """A sorted log as features are given it."""
    flags = pl.Series("wanted", np.full(len(answers), wanted))
    return without(answers, ["answer_id", "wanted"]).with_row_index("row").hstack([flags])


def hide_outcomes(rows: pl.DataFrame, visible: Array, availability: Availability) -> pl.DataFrame:
    """`rows` with labels and signals null, except where `visible`."""
    if visible.all():
        return rows
    mask = pl.Series(visible)
    return rows.with_columns(pl.when(mask).then(rows[name]) for name in availability.outcomes if name in rows)


def _with_needs(
    rows: pl.DataFrame, stage: FeatureStage, upstream: Mapping[str, pl.DataFrame], common: CommonArguments
) -> pl.DataFrame:
    """The user's columns may have any name. Where a stage makes the same one, only a declared key prevails."""
    made = {each.name: each for name in stage.needs for each in upstream[name] if each.name not in common.catalog.keys}
    return without(rows, made).hstack(list(made.values())) if made else rows


@dataclass
class Crossfit:
    """Computes the columns of the last of `stages` for a log. The others are the stages it rests on, in order.

    `stored` may return the state that a stage already has for a pass, by their names. `keep` is handed each state that
    later stages will want, and `expect` is told the number of columns before the bulk of the work.
    """

    stages: Sequence[FeatureStage]
    log: pl.DataFrame
    blocks: Blocks
    common: CommonArguments
    stored: Callable[[str, str], State | None] = lambda stage, name: None
    keep: Callable[[str, State], None] = lambda name, state: None
    expect: Callable[[int], None] = lambda columns: None
    progress: Callable[[int, int], None] = lambda done, total: None
    _fixed: dict[str, pl.DataFrame] = field(default_factory=dict, init=False)

    @property
    def stage(self) -> FeatureStage:
        return self.stages[-1]

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return as_rows(self.log)

    @property
    def has_one_pass(self) -> bool:
        blocks = self.blocks
        plain = not (blocks.forecast or blocks.ordered or blocks.new_questions) and blocks.n_sampled > 1
        return plain and self.stage.family.has("crossfit") and not self._refits_upstream

    @cached_property
    def _refits_upstream(self) -> bool:
        return not all(label_free(stage, self.stages) for stage in self.stages[:-1])

    def calibrate(self) -> None:
        if self.stage.family.has("calibrate"):
            one = self.blocks.held_out_pass()
            source = self._source(self._inputs(one), one)
            self.stage.calibrate(source, self.common)

    def columns(self, one_pass: bool = True) -> pl.DataFrame:
        """The columns of every sampled row, in the log's order."""
        held_out = self.blocks.held_out_pass()
        if label_free(self.stage, self.stages):
            return self.run(Pass(held_out.name, held_out.source, held_out.visible, self.blocks.sampled))
        parts = [(np.flatnonzero(one.wanted), self.run(one)) for one in self.blocks.held_out_passes()]
        if parts:
            self.expect(parts[0][1].width)
        if one_pass and self.has_one_pass:
            wanted = self.blocks.sampled & self.blocks.train
            rows = self._inputs(held_out).with_columns(wanted=wanted)
            parts.append((np.flatnonzero(wanted), self.stage.crossfit(rows, self.blocks.block, self.common)))
        else:
            for number in range(self.blocks.n_sampled):
                self.progress(number + 1, self.blocks.n_sampled + 1)
                if (one := self.blocks.training_pass(number)).wanted.any():
                    parts.append((np.flatnonzero(one.wanted), self.run(one)))
        if any(columns.columns != parts[0][1].columns for _, columns in parts):
            raise self.stage.family.error("it returned different columns for different blocks of rows.")
        order = np.argsort(np.concatenate([rows for rows, _ in parts]), kind="stable")
        together = pl.concat([columns for _, columns in parts], how="vertical_relaxed")
        return together[order] if together.width else together

    def run(self, one: Pass) -> pl.DataFrame:
        """The columns of one pass's wanted rows."""
        rows = self._inputs(one)
        state = self._fit(self.stage, rows, one)
        if self.stage.family.shared or label_free(self.stage, self.stages):
            self.keep(one.name, state)
        place = rows["row"].to_numpy()
        whole_students = self._students_of(one.wanted)[place]
        rows = rows.with_columns(wanted=one.wanted[place])
        return self.stage.transform(rows if whole_students.all() else rows.filter(whole_students), state, self.common)

    def _students_of(self, mask: Array) -> Array:
        student = self._rows["student"].to_numpy()
        chosen = np.zeros(student[-1] + 1, bool)
        chosen[student[mask]] = True
        return np.asarray(chosen[student])

    def _inputs(self, one: Pass) -> pl.DataFrame:
        """The log with outcomes hidden, and upstream columns refitted on the same source.

        Where a stage has to be refitted, only the students that the pass involves are kept.
        """
        fits = any(stage.family.has("fit") or stage.family.has("calibrate") for stage in self.stages)
        involved = self._students_of((one.source & fits) | one.wanted) if self._refits_upstream else None

        def narrowed(frame: pl.DataFrame) -> pl.DataFrame:
            return frame if involved is None or involved.all() or not frame.width else frame.filter(involved)

        rows, upstream = narrowed(hide_outcomes(self._rows, one.visible, self.common.availability)), {}
        for stage in self.stages[:-1]:
            if label_free(stage, self.stages):
                upstream[stage.name] = narrowed(self._fixed_columns(stage))
            else:
                upstream[stage.name] = self._upstream(stage, _with_needs(rows, stage, upstream, self.common), one)
        return _with_needs(rows, self.stage, upstream, self.common)

    def _fixed_columns(self, stage: FeatureStage) -> pl.DataFrame:
        if stage.name not in self._fixed:
            rows = _with_needs(self._rows, stage, self._fixed, self.common)
            state = self._fit(stage, rows, self.blocks.held_out_pass())
            self._fixed[stage.name] = stage.transform(rows, state, self.common, needed_from(stage, self.stages))
            self.common = stage.sharing(state, self.common)
        return self._fixed[stage.name]

    def _upstream(self, stage: FeatureStage, rows: pl.DataFrame, one: Pass) -> pl.DataFrame:
        return stage.transform(rows, self._fit(stage, rows, one), self.common, needed_from(stage, self.stages))

    def _fit(self, stage: FeatureStage, rows: pl.DataFrame, one: Pass) -> State:
        if (state := self.stored(stage.name, one.name)) is not None:
            return state
        return stage.fit(self._source(rows, one), self.common) if stage.family.has("fit") else {}

    @staticmethod
    def _source(rows: pl.DataFrame, one: Pass) -> pl.DataFrame:
        return rows if one.source.all() else rows.filter(one.source[rows["row"].to_numpy()])


def fit_states(
    stages: Sequence[FeatureStage], answers: pl.DataFrame, common: CommonArguments, fitted: Mapping[str, State]
) -> dict[str, State]:
    """Each stage's state on all of `answers`, as the saved model has it. Those in `fitted` are kept as they are."""
    rows, states, upstream = as_rows(answers), dict(fitted), dict[str, pl.DataFrame]()
    fitting = [stage.name for stage in stages if stage.name not in fitted and stage.family.has("fit")]
    involved = with_upstream(fitting, stages)
    for stage in involved:
        offered = _with_needs(rows, stage, upstream, common)
        if stage.name in fitting:
            states[stage.name] = stage.fit(offered, common)
        if any(stage.name in other.needs for other in involved):
            needed = needed_from(stage, involved)
            upstream[stage.name] = stage.transform(offered, states.get(stage.name, {}), common, needed)
            common = stage.sharing(states.get(stage.name, {}), common)
    return {stage.name: states.get(stage.name, {}) for stage in stages}


def transform_with(
    stages: Sequence[FeatureStage],
    states: Mapping[str, State],
    rows: pl.DataFrame,
    common: CommonArguments,
    needed: Mapping[str, Collection[str]] | None = None,
) -> pl.DataFrame:
    """The columns of the wanted rows, from fitted states. `needed` names the only ones to make, by their stage."""
    stages = stages if needed is None else with_upstream(needed, stages)
    everyone, wanted = rows.with_columns(wanted=True), rows["wanted"]
    upstream, columns = dict[str, pl.DataFrame](), list[pl.Series]()
    for stage in stages:
        own, passed = set(() if needed is None else needed.get(stage.name, ())), needed_from(stage, stages)
        feeds = any(stage.name in other.needs for other in stages)
        offered = _with_needs(everyone if feeds else rows, stage, upstream, common)
        make = partial(stage.transform, offered, states[stage.name])
        made = make(common, None if needed is None or passed is None else own | passed)
        if not own <= set(made.columns):  # The family skipped more than `needed` allows.
            made = make(common)
        if feeds:
            upstream[stage.name] = made if passed is None else without(made, set(made.columns) - passed)
            common = stage.sharing(states[stage.name], common)
        columns.extend(each.filter(wanted) if feeds else each for each in made if needed is None or each.name in own)
    return pl.DataFrame(columns)
