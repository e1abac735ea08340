"""A feature stage: a family with its parameters. This calls it, and holds what it returns to the contract."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.compiled import Array, in_threads
from pipeline.config.params import Settings
from pipeline.data.availability import ANSWER_KEY, Availability
from pipeline.data.catalog import Catalog
from pipeline.data.roles import CANONICAL
from pipeline.featurize.family import Family, State
from pipeline.featurize.loading import blaming
from pipeline.featurize.state import unsavable
from pipeline.featurize.view import View
from pipeline.latent.runs import batches

_BATCH_ROWS = 200_000
_MOST_CONSTANTS = 128


@dataclass(frozen=True)
class CommonArguments:
    """What every call may ask for. `train_rows` lets counts keep one scale across fits of different sizes.

    `per_question` holds, by stage, the arrays that reach the stages which need it as their `questions`.
    """

    catalog: Catalog
    protocol: str
    train_rows: int
    per_question: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)

    @property
    def availability(self) -> Availability:
        return Availability(self.protocol, self.catalog.signals)


@dataclass
class FeatureStage:
    """`constants` are the few numbers that `calibrate` fits once, on train."""

    name: str
    family: Family
    params: Settings
    needs: Sequence[str]
    prefix: str = ""
    constants: dict[str, float] = field(default_factory=dict)

    @classmethod
    def load(
        cls, name: str, settings: Mapping[str, Any], path: Path, files: Mapping[str, Path] | None = None
    ) -> "FeatureStage":
        """`settings` are the stage's own, as in stages.yaml. `files` are copies of those that the family declares."""
        family, own = Family.load(path, files), dict(settings)
        needs, prefix = own.pop("needs", ()), own.pop("prefix", "")
        return cls(name, family, family.params_type.model_validate(own), needs, prefix)

    @property
    def settings(self) -> dict[str, Any]:
        return {"needs": list(self.needs), "prefix": self.prefix, **self.params.model_dump(mode="json")}

    @cached_property
    def reads(self) -> set[str] | None:
        """The columns it takes from the log and the stages it needs, or None if it does not say."""
        return set(self.family.call("reads", params=self.params)) if self.family.has("reads") else None

    def calibrate(self, source: pl.DataFrame, common: CommonArguments) -> None:
        found = self._call("calibrate", common, source=self._permitted(source, common))
        numbers = isinstance(found, dict) and all(isinstance(value, float | int) for value in found.values())
        if not numbers or len(found) > _MOST_CONSTANTS:
            message = f"calibrate() must return a dict of at most {_MOST_CONSTANTS} numbers."
            raise self.family.error(message, "calibrate")
        self.constants = found

    def fit(self, source: pl.DataFrame, common: CommonArguments) -> State:
        state = self._call("fit", common, source=self._permitted(source, common))
        if fault := (unsavable(state) if isinstance(state, dict) else type(state).__name__):
            message = f"fit() must return a dict of tables, arrays and numbers, but gave a {fault}."
            raise self.family.error(message, "fit")
        return dict(state)

    def sharing(self, state: State, common: CommonArguments) -> CommonArguments:
        """`common`, with what this stage says of each question."""
        if not self.family.has("per_question"):
            return common
        arrays = self._call("per_question", common, state=state)
        return replace(common, per_question={**common.per_question, self.name: arrays})

    def transform(
        self, rows: pl.DataFrame, state: State, common: CommonArguments, needed: Collection[str] | None = None
    ) -> pl.DataFrame:
        """The columns of the wanted rows, in order, from batches of whole students. `needed` keeps only those named."""
        shown = without(self._permitted(rows, common), [ANSWER_KEY])
        own = None if needed is None else {name.replace(self.prefix, "", 1) for name in needed}

        def batch(span: slice) -> pl.DataFrame:
            columns = self._transform_batch(shown[span], state, common, own)
            return columns if needed is None else without(columns, set(columns.columns).difference(needed))

        parts = in_threads(batch, batches(rows["student"].to_numpy(), _BATCH_ROWS))
        if any(part.schema != parts[0].schema for part in parts[1:]):
            raise self.family.error("it returned different columns or types for different students.")
        return pl.concat(parts)

    def crossfit(self, rows: pl.DataFrame, blocks: Array, common: CommonArguments) -> pl.DataFrame:
        shown = rows.drop(ANSWER_KEY, strict=False)
        return self._aligned(self._call("crossfit", common, rows=shown, blocks=blocks), shown)

    def _transform_batch(
        self, rows: pl.DataFrame, state: State, common: CommonArguments, needed: set[str] | None
    ) -> pl.DataFrame:
        if self.family.has("transform"):
            return self._aligned(self._call("transform", common, rows=rows, state=state, needed=needed), rows)
        everyone, view = rows.with_columns(wanted=True), View(rows)
        after = self._aligned(self._call("after", common, rows=everyone, state=state), everyone)
        latest = pl.Series(view.previous(*self.family.scope)[view.wanted])
        return after.select(pl.all().gather(latest.set(latest < 0, None)))

    def _permitted(self, rows: pl.DataFrame, common: CommonArguments) -> pl.DataFrame:
        return rows if self.family.uses_labels else without(rows, common.availability.revealing)

    def _call(self, function: str, common: CommonArguments, **given: object) -> Any:
        questions = {name: each for need in self.needs for name, each in common.per_question.get(need, {}).items()}
        own = {"params": self.params, "constants": self.constants, "questions": questions}
        return self.family.call(function, **own, **vars(common), **given)

    def _aligned(self, result: object, rows: pl.DataFrame) -> pl.DataFrame:
        """`result` as numbers, for exactly the wanted rows and in their order."""
        if isinstance(result, pl.LazyFrame):
            with blaming(self.family.path):
                result = result.collect()
        if not isinstance(result, pl.DataFrame) or "row" not in result.columns or not result["row"].dtype.is_integer():
            raise self.family.error(
                "it must return a polars frame that keeps the `row` column, such as rows.select('row', ...)."
            )
        names = {prefixed(self.prefix, name) for name in result.columns if name != "row"}
        for name in sorted(names & set(rows.columns) & {*CANONICAL, "wanted"}):
            raise self.family.error(
                f"it returned '{name}', which is already a column of its input. Return `row` and new columns."
            )
        for name in (name for name in names if name == "*" or (name.startswith("^") and name.endswith("$"))):
            raise self.family.error(f"polars reads the column name '{name}' as a pattern. Choose another.")
        keys = rows["row"].filter(rows["wanted"])
        if not result["row"].equals(keys):
            result = self._reordered(result, keys, rows["row"])
        result = without(result, ["row"])
        if not self.prefix and all(dtype == pl.Float32 or dtype.is_integer() for dtype in result.dtypes):
            return result
        return pl.DataFrame([self._numeric(column) for column in result])

    def _reordered(self, result: pl.DataFrame, keys: pl.Series, given: pl.Series) -> pl.DataFrame:
        returned = result["row"].cast(keys.dtype, strict=False)
        if extra := len(returned) - given.is_in(returned.implode()).sum():
            raise self.family.error(f"it returned {extra:,} extra rows. A join may have multiplied them.")
        if missing := (~keys.is_in(returned.implode())).sum():
            raise self.family.error(
                f"it dropped {missing:,} of {len(keys):,} wanted rows. Use a left join, and null for no value."
            )
        return keys.to_frame().join(result.with_columns(returned), on="row", how="left", maintain_order="left")

    def _numeric(self, column: pl.Series) -> pl.Series:
        dtype, column = column.dtype, column.rename(prefixed(self.prefix, column.name)) if self.prefix else column
        if dtype == pl.Float32 or dtype.is_integer():
            return column
        if dtype == pl.Boolean:
            return column.cast(pl.Int8)
        if not (dtype.is_numeric() or dtype == pl.Null):
            raise self.family.error(
                f"column '{column.name}' is {dtype}, not numbers or booleans. Map it to fixed integer codes."
            )
        return column.cast(pl.Float32)


def without(frame: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """`frame.drop(names, strict=False)` without the query planner, whose start-up would dominate a small call."""
    frame = frame.clone()
    for name in set(names).intersection(frame.columns):
        frame.drop_in_place(name)
    return frame if frame.width else pl.DataFrame()


def prefixed(prefix: str, name: str) -> str:
    """A leading underscore stays in front, so that the column stays hidden from the learners."""
    return f"_{prefix}{name[1:]}" if name.startswith("_") else prefix + name


def needed_from(stage: FeatureStage, stages: Sequence[FeatureStage]) -> set[str] | None:
    """The columns that the other stages take from `stage`: None for all of them."""
    reads = [other.reads for other in stages if stage.name in other.needs]
    return None if None in reads else {name for names in reads for name in names or ()}


def with_upstream(names: Collection[str], stages: Sequence[FeatureStage]) -> list[FeatureStage]:
    """The stages named, and all that they rest on. In `stages`, as in the result, each follows those it needs."""
    kept = set(names)
    for stage in reversed(stages):
        kept.update(stage.needs if stage.name in kept else ())
    return [stage for stage in stages if stage.name in kept]


def label_free(stage: FeatureStage, stages: Sequence[FeatureStage]) -> bool:
    """Whether no label can reach `stage`, even through the stages it needs."""
    return not any(link.family.uses_labels for link in with_upstream([stage.name], stages))
