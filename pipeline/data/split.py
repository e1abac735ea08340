"""Giving each answer its one role. Nothing here looks at a label."""

from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.errors import UserError

TRAIN, TUNE, HOLDOUT = 0, 1, 2
SPLIT = "split.parquet"
By = Literal["row", "student", "time"]


def split_log(answers: pl.DataFrame, by: By, *, tune: float, holdout: float, seed: int, forecast: bool) -> pl.DataFrame:
    """Each row's `role`, and its `draw`: a uniform number in [0, 1) that is independent of the role.

    A student's rows share their draw when the split is by student or the protocol is forecast.
    """
    roles, draws = np.random.default_rng(seed).spawn(2)
    student = answers["student"].rle_id().to_numpy()
    students = int(student[-1]) + 1
    if by == "time":
        role = _by_time(answers["time"], tune, holdout)
    elif by == "student":
        role = _dealt(students, "students", tune, holdout, roles)[student]
    else:
        role = _dealt(answers.height, "answers", tune, holdout, roles)
    if by == "student" or forecast:
        draw = draws.random(students, np.float32)[student]
    else:
        draw = draws.random(answers.height, np.float32)
    return pl.DataFrame({"role": role, "draw": draw})


def load_split(folder: Path) -> pl.DataFrame:
    return pl.read_parquet(folder / SPLIT, glob=False).rechunk()


def _sizes(units: int, name: str, tune: float, holdout: float) -> list[int]:
    held = [max(1, round(units * share)) for share in (tune, holdout)]
    if sum(held) >= units:
        raise UserError(f"The log has {units} {name}: too few to set some aside for tuning and for the holdout.")
    return [units - sum(held), *held]


def _dealt(units: int, name: str, tune: float, holdout: float, random: np.random.Generator) -> Array:
    roles = np.repeat(np.array([TRAIN, TUNE, HOLDOUT], np.int8), _sizes(units, name, tune, holdout))
    random.shuffle(roles)
    return roles


def _by_time(time: pl.Series, tune: float, holdout: float) -> Array:
    """The latest answers are held out. Those with no time count as the latest, since that is where the log has them."""
    seconds = time.fill_null(np.inf).to_numpy()
    moments, counts = np.unique(seconds, return_counts=True)
    if len(moments) < 3:
        raise UserError(f"A split by time needs three different times, and the log has {len(moments)}.")
    train, tuned, _ = _sizes(len(seconds), "answers", tune, holdout)
    before = np.cumsum(counts) - counts
    first, second = (int(np.abs(before - target).argmin()) for target in (train, train + tuned))
    first = min(max(first, 1), len(moments) - 2)
    return np.searchsorted(moments[[first, max(second, first + 1)]], seconds, side="right").astype(np.int8)
