"""The one assignment of rows to blocks, and which labels each pass over them may see."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.compiled import Array
from pipeline.data.split import HOLDOUT, TRAIN, TUNE

NOT_TRAIN = -1
# Tune and holdout are each described up to this share of `max_rows`.
_HELD_OUT_SHARE = 0.5


@dataclass(frozen=True)
class Pass:
    """State is fitted on `source`; the `wanted` rows are then described, seeing only the `visible` labels."""

    name: str
    source: Array
    visible: Array
    wanted: Array


@dataclass(frozen=True)
class Blocks:
    """Train rows are cut into blocks by their `draw`. Only as many blocks as `max_rows` fills are described.

    Under K-fold a block's state comes from every other block; when `ordered`, only from the blocks after it.
    """

    role: Array
    draw: Array
    forecast: bool
    ordered: bool
    count: int
    max_rows: int

    @cached_property
    def train(self) -> Array:
        return np.asarray(self.role == TRAIN)

    @cached_property
    def described(self) -> Array:
        described = np.zeros(len(self.role), bool)
        for role, share in ((TRAIN, 1.0), (TUNE, _HELD_OUT_SHARE), (HOLDOUT, _HELD_OUT_SHARE)):
            described |= (self.role == role) & (self.draw <= self._last_draw(role, int(self.max_rows * share)))
        return described

    def _last_draw(self, role: int, most: int) -> float:
        draws = self.draw[self.role == role]
        return 1.0 if len(draws) <= most else float(np.partition(draws, most - 1)[most - 1])

    @cached_property
    def _reach(self) -> float:
        return self._last_draw(TRAIN, self.max_rows)

    @cached_property
    def n_described(self) -> int:
        return max(1, math.floor(self._reach * self.count + 0.5))

    @cached_property
    def block(self) -> Array:
        """Each train row's block. Those past the cap share the last, `n_described`, which is only ever a source."""
        inside = np.minimum(self.draw * np.float32(self.n_described / max(self._reach, 1e-9)), self.n_described - 1)
        block = np.where(self.described, inside.astype(np.int8), np.int8(self.n_described))
        return np.where(self.train, block, np.int8(NOT_TRAIN))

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
        return Pass("train", self.train, visible, self.described & ~self.train)

    def final_pass(self) -> Pass:
        everything = np.ones_like(self.train)
        return Pass("final", everything, everything, ~everything)
