"""The one assignment of rows to blocks, and which labels each pass over them may see."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.split import HOLDOUT, SPARE, TRAIN, TUNE, SplitSettings

NOT_TRAIN = -1
# The name of the pass whose state is fitted on all the train rows.
ON_TRAIN = "train"
_USUAL_COUNT = {"kfold": 10, "ordered": 24}
# Tune and holdout are each sampled up to this share of `max_rows`.
_HELD_OUT_SHARE = 0.5


@dataclass(frozen=True)
class Pass:
    """State is fitted on `source`; the `wanted` rows then get features, seeing only the `visible` labels."""

    name: str
    source: Array
    visible: Array
    wanted: Array


class BlockSettings(TypedDict):
    """The fields of `Blocks` that do not come from the split's rows."""

    forecast: bool
    ordered: bool
    count: int
    max_rows: int


def block_settings(split: SplitSettings, protocol: str) -> BlockSettings:
    forecast = protocol == "forecast"
    scheme = split.crossfit or ("ordered" if forecast else "kfold")
    count = split.blocks or _USUAL_COUNT[scheme]
    return {"forecast": forecast, "ordered": scheme == "ordered", "count": count, "max_rows": split.max_rows}


@dataclass(frozen=True)
class Blocks:
    """Train rows are cut into blocks by their `draw`. Only as many blocks as `max_rows` fills get features.

    Under K-fold a block's state comes from every other block; when `ordered`, only from the blocks after it.
    """

    role: Array
    draw: Array
    forecast: bool
    ordered: bool
    count: int
    max_rows: int

    @classmethod
    def of(cls, split: pl.DataFrame, settings: BlockSettings) -> "Blocks":
        return cls(split["role"].to_numpy(), split["draw"].to_numpy(), **settings)

    def subset(self, rows: Array) -> "Blocks":
        return replace(self, role=self.role[rows], draw=self.draw[rows])

    @property
    def protocol(self) -> str:
        return "forecast" if self.forecast else "completion"

    @cached_property
    def train(self) -> Array:
        return np.asarray(self.role == TRAIN)

    @cached_property
    def sampled(self) -> Array:
        """The rows that get features: all of them, unless `max_rows` caps that."""
        sampled = np.zeros(len(self.role), bool)
        for role, share in ((TRAIN, 1.0), (TUNE, _HELD_OUT_SHARE), (HOLDOUT, _HELD_OUT_SHARE)):
            sampled |= (self.role == role) & (self.draw <= self._last_draw(role, int(self.max_rows * share)))
        return sampled

    def _last_draw(self, role: int, most: int) -> float:
        draws = self.draw[self.role == role]
        return 1.0 if len(draws) <= most else float(np.partition(draws, most - 1)[most - 1])

    @cached_property
    def _reach(self) -> float:
        return self._last_draw(TRAIN, self.max_rows)

    @cached_property
    def n_sampled(self) -> int:
        return max(1, math.floor(self._reach * self.count + 0.5))

    @cached_property
    def block(self) -> Array:
        """Each train row's block. Those past the cap share the last, `n_sampled`, which is only ever a source."""
        inside = np.minimum(self.draw * np.float32(self.n_sampled / max(self._reach, 1e-9)), self.n_sampled - 1)
        block = np.where(self.sampled, inside.astype(np.int8), np.int8(self.n_sampled))
        return np.where(self.train, block, np.int8(NOT_TRAIN))

    def for_the_model(self, answers: pl.DataFrame) -> pl.DataFrame:
        """What the saved model's state is fitted on: every answer but those of a student's spare copies."""
        return answers.filter(~spare) if (spare := self.role == SPARE).any() else answers

    def training_pass(self, number: int) -> Pass:
        own = self.block == number
        others = self.train & ~own
        return Pass(
            f"block{number}",
            self.block > number if self.ordered else others,
            self.train if self.forecast else others,
            own,
        )

    def held_out_pass(self) -> Pass:
        visible = np.ones_like(self.train) if self.forecast else self.train
        return Pass(ON_TRAIN, self.train, visible, self.sampled & ~self.train)
