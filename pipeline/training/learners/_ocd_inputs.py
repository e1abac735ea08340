"""The `ocd` learner's settings, and the windows that it reads. Neither needs PyTorch."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt

from pipeline.compiled import Array
from pipeline.config.params import Settings

SLOTS = 9
WINDOW = [
    "_window_question",
    *(f"_window_{field}_{slot}" for field in ("question", "option", "correct") for slot in range(SLOTS)),
]


class Params(Settings):
    embedding: int = Field(388, ge=1)
    """The width of a question's embedding, and of the window's summary."""
    channels: int = Field(256, ge=1)
    """The width of each slot and each convolution."""
    hidden: int = Field(128, ge=1)
    """The width of the last hidden layer."""
    kernels: list[PositiveInt] = Field([2, 3, 4], min_length=1)
    """The kernel width of each branch."""
    depth: int = Field(3, ge=1)
    """How many convolutions a branch has."""
    dropout: float = Field(0.5, ge=0, lt=1)
    learning_rate: float = Field(0.001, gt=0)
    """Adam's rate. It is multiplied by 0.3 for the last third of the epochs."""
    batch_size: int = Field(256, ge=1)
    epochs: int = Field(6, ge=1)
    """The weights kept are those of the epoch with the lowest tune loss."""


@dataclass(frozen=True)
class Windows:
    """The distinct rows behind some examples. Example `i` is the network's output `output[i]` on window `row[i]`."""

    codes: Array
    row: Array
    output: Array

    @classmethod
    def of(cls, x: Array) -> "Windows":
        codes = x[:, : len(WINDOW)]
        if x.shape[1] == len(WINDOW):
            return cls(codes.astype(np.int32), np.arange(len(x)), np.zeros(len(x), np.int64))
        option = x[:, -1].astype(np.int64)
        starts = np.ones(len(x), bool)
        starts[1:] = (np.diff(option) <= 0) | (codes[1:] != codes[:-1]).any(axis=1)
        return cls(codes[starts].astype(np.int32), np.cumsum(starts) - 1, option)
