"""The order-aware multi-scale CNN that won the challenge's option task. It reads the columns of a `window` stage."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveInt

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.errors import UserError
from pipeline.training.examples import LETTER, Target
from pipeline.training.learners import Batch, Job, Predictor

SPACE = {"learning_rate": {"low": 3e-4, "high": 1e-2, "log": True}, "dropout": {"low": 0.0, "high": 0.6}}

SLOTS = 9
WINDOW = [
    "_window_question",
    *(f"_window_{field}_{slot}" for field in ("question", "option", "correct") for slot in range(SLOTS)),
]
_NO_TORCH = "The ocd learner needs PyTorch. Install the `neural` extra: pip install 'chalkboost[neural]'"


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


def check(family_names: Collection[str]) -> str | None:
    if "window" not in family_names:
        return "The ocd learner reads each row's window of answers. Add the stage `window: {}`."
    return None if find_spec("torch") else _NO_TORCH


def inputs(target: Target, columns: Sequence[str]) -> list[str]:
    if not set(WINDOW) <= set(columns):
        raise UserError("The ocd learner finds the `window` stage's columns by name. Remove that stage's `prefix`.")
    return WINDOW if target == "correct" else [*WINDOW, LETTER]


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    """The network has no measure of importance, so every input's is 0."""
    from pipeline.training.learners import _ocd_network

    _ocd_network.fit(train, stop, params, job)
    return np.zeros(len(job.names))


def load(folder: Path, threads: int) -> Predictor:
    if not find_spec("torch"):
        raise UserError(_NO_TORCH)
    from pipeline.training.learners import _ocd_network

    return _ocd_network.load(folder, threads)
