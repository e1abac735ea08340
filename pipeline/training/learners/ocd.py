"""The order-aware multi-scale CNN that won the challenge's option task. It reads the columns of a `window` stage."""

from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.training.examples import LETTER, Target
from pipeline.training.learners import Batch, Job, Predictor
from pipeline.training.learners._ocd_inputs import WINDOW, Params

__all__ = ["SPACE", "WINDOW", "Params", "check", "fit", "inputs", "load"]
SPACE = {"learning_rate": {"low": 3e-4, "high": 1e-2, "log": True}, "dropout": {"low": 0.0, "high": 0.6}}

_NO_TORCH = "The ocd learner needs PyTorch. Install the `neural` extra: pip install '.[neural]'"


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
