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
_HELD_OUT_PARTS = 4
# Steps of this size spread any number of blocks evenly round a circle.
_GOLDEN = 0.618034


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
    new_questions: float
    by_question: bool


def block_settings(split: SplitSettings, protocol: str) -> BlockSettings:
    forecast = protocol == "forecast"
    scheme = split.crossfit or ("ordered" if forecast else "kfold")
    count = split.blocks or _USUAL_COUNT[scheme]
    return BlockSettings(
        forecast=forecast,
        ordered=scheme == "ordered",
        count=count,
        max_rows=split.max_rows,
        new_questions=split.new_share,
        by_question=split.by == "question",
    )


@dataclass(frozen=True)
class Blocks:
    """Train rows are cut into blocks by their `draw`. Only as many blocks as `max_rows` fills get features.

    Under K-fold a block's state comes from every other block; when `ordered`, only from the blocks after it.
    So that the learners meet new questions, each block's state lacks the share `new_questions` of them, picked by the
    `lot` that a question's rows share.
    """

    role: Array
    draw: Array
    forecast: bool
    ordered: bool
    count: int
    max_rows: int
    new_questions: float = 0.0
    by_question: bool = False
    lot: Array | None = None

    @classmethod
    def of(cls, split: pl.DataFrame, settings: BlockSettings) -> "Blocks":
        lot = split["lot"].to_numpy() if "lot" in split else None
        return cls(split["role"].to_numpy(), split["draw"].to_numpy(), lot=lot, **settings)

    def subset(self, rows: Array) -> "Blocks":
        return replace(
            self, role=self.role[rows], draw=self.draw[rows], lot=None if self.lot is None else self.lot[rows]
        )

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
        if self.lot is not None:
            others &= (self.lot + np.float32(number * _GOLDEN)) % 1 >= self.new_questions
        return Pass(
            f"block{number}",
            others & (self.block > number) if self.ordered else others,
            self.train if self.forecast else others,
            own,
        )

    def held_out_pass(self) -> Pass:
        visible = np.ones_like(self.train) if self.forecast else self.train
        return Pass(ON_TRAIN, self.train, visible, self.sampled & ~self.train)

    def held_out_passes(self) -> list[Pass]:
        """Under forecast, a split by question leaves a held-out row's future in train, so its student is left out."""
        whole = self.held_out_pass()
        if not (self.forecast and self.by_question):
            return [whole] if whole.wanted.any() else []
        part = (self.draw * 2**24).astype(np.int32) % _HELD_OUT_PARTS
        return [
            Pass(f"held{number}", whole.source & (part != number), whole.visible, whole.wanted & (part == number))
            for number in np.unique(part[whole.wanted])
        ]
