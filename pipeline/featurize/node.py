"""A family with its parameters: calling it, and holding what it returns to the contract."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.compiled import in_threads
from pipeline.config.params import Settings
from pipeline.data.catalog import Catalog
from pipeline.featurize.family import OUTCOMES, Family, State
from pipeline.featurize.loading import blaming
from pipeline.featurize.state import unsavable
from pipeline.featurize.view import View
from pipeline.latent.runs import batches

_BATCH_ROWS = 200_000
_MOST_CONSTANTS = 64


@dataclass(frozen=True)
class Setting:
    """What every call may ask for. `train_rows` lets counts keep one scale across fits of different sizes."""

    catalog: Catalog
    protocol: str
    train_rows: int


@dataclass
class Node:
    """One feature stage. `constants` are the few numbers that `calibrate` fits once, on train."""

    name: str
    family: Family
    params: Settings
    needs: Sequence[str]
    prefix: str = ""
    constants: dict[str, float] = field(default_factory=dict)

    @classmethod
    def load(cls, name: str, settings: Mapping[str, Any], path: Path) -> "Node":
        """`settings` are the stage's own, as in stages.yaml."""
        family, own = Family.load(path), dict(settings)
        needs, prefix = own.pop("needs", ()), own.pop("prefix", "")
        return cls(name, family, family.params_type.model_validate(own), needs, prefix)

    @cached_property
    def reads(self) -> set[str] | None:
        """The columns it takes from the log and the stages it needs, or None if it does not say."""
        return set(self.family.call("reads", params=self.params)) if self.family.has("reads") else None

    def calibrate(self, source: pl.DataFrame, setting: Setting) -> None:
        found = self._call("calibrate", setting, source=self._permitted(source))
        if (
            not isinstance(found, dict)
            or len(found) > _MOST_CONSTANTS
            or not all(isinstance(v, float | int) for v in found.values())
        ):
            raise self.family.error(
                f"calibrate() must return a dict of at most {_MOST_CONSTANTS} numbers.", "calibrate"
            )
        self.constants = found

    def fit(self, source: pl.DataFrame, setting: Setting) -> State:
        state = self._call("fit", setting, source=self._permitted(source))
        if fault := (unsavable(state) if isinstance(state, dict) else type(state).__name__):
            raise self.family.error(
                f"fit() must return a dict of tables, arrays and numbers, but gave a {fault}.", "fit"
            )
        return dict(state)

    def describe(
        self, rows: pl.DataFrame, state: State, setting: Setting, needed: Collection[str] | None = None
    ) -> pl.DataFrame:
        """The columns of the wanted rows, in order, from batches of whole students. `needed` keeps only those named."""
        shown = self._permitted(rows).drop("key", strict=False)
        own = None if needed is None else {name.replace(self.prefix, "", 1) for name in needed}

        def batch(span: slice) -> pl.DataFrame:
            columns = self._describe_batch(shown[span], state, setting, own)
            return columns if needed is None else columns[[name for name in columns.columns if name in needed]]

        parts = in_threads(batch, batches(rows["student"].to_numpy(), _BATCH_ROWS))
        if any(part.schema != parts[0].schema for part in parts):
            raise self.family.error("it returned different columns or types for different students.")
        return pl.concat(parts)

    def crossfit(self, rows: pl.DataFrame, blocks: object, setting: Setting) -> pl.DataFrame:
        return self._aligned(self._call("crossfit", setting, rows=rows, blocks=blocks), rows, rows["wanted"])

    def _describe_batch(
        self, rows: pl.DataFrame, state: State, setting: Setting, needed: set[str] | None
    ) -> pl.DataFrame:
        if self.family.has("transform"):
            return self._aligned(
                self._call("transform", setting, rows=rows, state=state, needed=needed), rows, rows["wanted"]
            )
        everyone = rows.with_columns(wanted=True)
        after = self._aligned(self._call("after", setting, rows=everyone, state=state), rows, everyone["wanted"])
        view = View(rows)
        latest = pl.Series(view.previous()[view.wanted])
        return after.select(pl.all().gather(latest.set(latest < 0, None)))

    def _permitted(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows if self.family.uses_labels else rows.drop(OUTCOMES, strict=False)

    def _call(self, function: str, setting: Setting, **given: object) -> Any:
        return self.family.call(function, params=self.params, constants=self.constants, **vars(setting), **given)

    def _aligned(self, result: object, rows: pl.DataFrame, wanted: pl.Series) -> pl.DataFrame:
        """`result` as numbers, for exactly the wanted rows and in their order."""
        if isinstance(result, pl.LazyFrame):
            with blaming(self.family.path):
                result = result.collect()
        if not isinstance(result, pl.DataFrame) or "row" not in result.columns or not result["row"].dtype.is_integer():
            raise self.family.error(
                "it must return a polars frame that keeps the `row` column, such as rows.select('row', ...)."
            )
        names = {prefixed(self.prefix, name) for name in result.columns if name != "row"}
        if clashes := sorted(names & set(rows.columns)):
            raise self.family.error(
                f"it returned '{clashes[0]}', which is already a column of its input. Return `row` and new columns."
            )
        keys = rows["row"].filter(wanted)
        if not result["row"].equals(keys):
            result = self._reordered(result, keys, rows["row"])
        return pl.DataFrame([self._numeric(column) for column in result.drop("row")])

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
        dtype, column = column.dtype, column.rename(prefixed(self.prefix, column.name))
        if dtype.is_integer():
            return column
        if dtype == pl.Boolean:
            return column.cast(pl.Int8)
        if not (dtype.is_numeric() or dtype == pl.Null):
            raise self.family.error(
                f"column '{column.name}' is {dtype}, not numbers or booleans. Map it to fixed integer codes."
            )
        return column.cast(pl.Float32)


def prefixed(prefix: str, name: str) -> str:
    """A leading underscore stays in front, so that the column stays hidden from the learners."""
    return f"_{prefix}{name[1:]}" if name.startswith("_") else prefix + name


def needed_from(node: Node, nodes: Sequence[Node]) -> set[str] | None:
    """The columns that the other nodes take from `node`: None for all of them."""
    reads = [other.reads for other in nodes if node.name in other.needs]
    return None if None in reads else {name for names in reads for name in names or ()}
