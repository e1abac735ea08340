"""Giving each answer its one role, from its ids. Labels matter only to the search for copies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.data.identities import Identities, uniform
from pipeline.data.log import Log
from pipeline.errors import UserError

TRAIN, TUNE, HOLDOUT, SPARE = 0, 1, 2, 3
"""`SPARE` is for a student whom a copy stands in for. No state is fitted on their rows, not even the saved model's."""
SPLIT = "split.parquet"
By = Literal["row", "student", "time", "question"]
# A part's size is left to chance, so that no role depends on other ids, unless it strays beyond these factors.
_LEAST, _MOST = 2 / 3, 2
_FOR_AN_INTERVAL = 5
_NOUNS = {"row": "answers", "student": "students", "question": "questions"}


class SplitSettings(Settings):
    """How labelled rows are divided."""

    by: By | None = None
    """What is kept together. The default is `row` under completion and `student` under forecast."""
    tune: float = Field(0.1, gt=0, lt=1)
    """The share that stops, calibrates and chooses models."""
    holdout: float = Field(0.1, gt=0, lt=1)
    """The share that is only reported on."""
    seed: int = Field(0, ge=0)
    """Seeds the roles, blocks and folds."""
    folds: int = Field(5, ge=1)
    """How many folds of the train rows each model is bagged over."""
    blocks: int | None = Field(None, ge=2, le=100)
    """How many blocks the train rows are cross-fitted in. The default depends on `crossfit`."""
    max_rows: int = Field(1_000_000, ge=1)
    """The most train rows that get features. Statistics still come from every row."""
    crossfit: Literal["kfold", "ordered"] | None = None
    """Whether a block's features come from all other blocks, or only from those after it."""
    new_questions: float | None = Field(None, ge=0, le=0.5)
    """The share of train rows whose features are made as if nobody had answered their question, so that the learners
    can handle new ones. The default is 0, or 0.25 in a split by question."""

    @model_validator(mode="after")
    def _leaves_train(self) -> Self:
        if self.tune + self.holdout >= 1:
            raise ValueError("`tune` and `holdout` leave no rows to train on")
        return self

    @property
    def new_share(self) -> float:
        """`new_questions`, with its default filled in."""
        return 0.25 * (self.by == "question") if self.new_questions is None else self.new_questions

    def resolved_by(self, protocol: str) -> By:
        """`by`, with its default filled in."""
        return self.by or ("student" if protocol == "forecast" else "row")

    def refusal(self, protocol: str, timed: bool) -> str | None:
        """Why a log cannot be split in this way, if it cannot."""
        if self.by == "row" and protocol == "forecast":
            return "A split by row would train on a student's later answers. Use student or time."
        if self.by == "time" and not timed:
            return "The log has no time column. Set `data.columns.time`, or split by student."
        return None


@dataclass(frozen=True)
class Split:
    """`frame` lines up with the log, and `notes` are sentences for the user.

    Its columns are `role`; `draw`, a uniform number in [0, 1) that is independent of the role, from which blocks and
    folds are cut; and `unit`, the student's code, or the first code among their copies. A unit's rows share their draw
    when the split is by student or the protocol is forecast. With `new_questions` there is also `lot`, a uniform number
    for the row's question.
    """

    frame: pl.DataFrame
    notes: list[str]


def split_log(log: Log, settings: SplitSettings, protocol: str, *, hold_out: bool = True) -> Split:
    """Divide the log. Cross-validation has set its own rows aside, and needs no `hold_out`."""
    if refusal := settings.refusal(protocol, "time" in log.answers):
        raise UserError(refusal)
    by = settings.resolved_by(protocol) if hold_out else _dealt_by(settings, protocol)
    ids = Identities(log)
    if by == "time":
        role = _by_time(log.answers["time"], ids, settings, protocol == "forecast")
    else:
        hashes, place = ids.of(by)
        holdout = settings.holdout if hold_out else 0
        role = _dealt(uniform(hashes, settings.seed, "role"), _NOUNS[by], settings.tune, holdout)[place]
    if ids.spare.any():
        role[ids.spare[ids.student]] = SPARE
    hashes, place = ids.of("student" if by == "student" or protocol == "forecast" else "row")
    draw = (np.floor(uniform(hashes, settings.seed, "draw") * 2**24) / 2**24).astype(np.float32)[place]
    columns = {"role": role, "draw": draw, "unit": ids.unit}
    if settings.new_share:
        hashes, place = ids.of("question")
        columns["lot"] = uniform(hashes, settings.seed, "new").astype(np.float32)[place]
    return Split(pl.DataFrame(columns), ids.notes())


def deal_folds(log: Log, settings: SplitSettings, protocol: str, folds: int) -> Array:
    """Each row's cross-validation fold, from 0. The folds hold equal numbers of whatever the split keeps together."""
    by = _dealt_by(settings, protocol)
    hashes, place = Identities(log).of(by)
    if len(hashes) < folds:
        raise UserError(f"The log has {len(hashes)} {_NOUNS[by]}: too few for {folds} folds.")
    fold = np.empty(len(hashes), np.int32)
    fold[np.argsort(uniform(hashes, settings.seed, "fold"))] = np.arange(len(hashes)) * folds // len(hashes)
    return np.asarray(fold[place])


def spare_rows(log: Log) -> Array:
    """The rows that any split would give the role `SPARE`, for refitting state where there is no split."""
    ids = Identities(log)
    return np.asarray(ids.spare[ids.student])


def load_split(folder: Path) -> pl.DataFrame:
    return pl.read_parquet(folder / SPLIT, glob=False).rechunk()


def _dealt_by(settings: SplitSettings, protocol: str) -> By:
    """Times cannot be dealt into folds, so the protocol's default stands in for them."""
    return (SplitSettings() if settings.by == "time" else settings).resolved_by(protocol)


def _sizes(units: int, noun: str, tune: float, holdout: float) -> list[int]:
    held = [max(1, round(units * share)) if share else 0 for share in (tune, holdout)]
    if sum(held) >= units:
        raise UserError(f"The log has {units} {noun}: too few to set some aside for tuning and for the holdout.")
    return [units - sum(held), *held]


def _dealt(lots: Array, noun: str, tune: float, holdout: float) -> Array:
    """The lowest lots are held out and the highest tune, so that neither part depends on the other's share."""
    train, tuned, held = _sizes(len(lots), noun, tune, holdout)
    role = np.zeros(len(lots), np.int8)
    role[_lowest(lots, holdout, held, train // 4)] = HOLDOUT
    role[_lowest(np.where(role == HOLDOUT, 2, 1 - lots), tune, tuned, train // 4)] = TUNE
    return role


def _lowest(lots: Array, share: float, size: int, spare: int) -> Array:
    """The places of the lots under `share`, or of the lowest few if those are far from `size` in number."""
    under = np.flatnonzero(lots < share)
    fewest = max(np.ceil(size * _LEAST), min(size, _FOR_AN_INTERVAL))
    count = int(np.clip(len(under), fewest, min(size * _MOST, size + spare)))
    return under if count == len(under) else np.argpartition(lots, count - 1)[:count]


def _by_time(time: pl.Series, ids: Identities, settings: SplitSettings, forecast: bool) -> Array:
    """The latest answers are held out, and those with no time count as the latest. A copy has its original's time."""
    seconds, doubled = time.fill_null(np.inf).to_numpy(writable=True), ids.doubled
    if not doubled.any():
        return _cut(seconds, settings)
    rows = pl.DataFrame({"student": ids.student, "same": ids.of("row")[1], "time": seconds}).filter(doubled)
    seconds[doubled] = rows.select(pl.col("time").min().over("same")).to_series().to_numpy()
    role = _cut(seconds, settings)
    rows = rows.with_columns(role=role[doubled])
    # Under forecast no answer may train while an earlier one of the student's is held out.
    onwards = pl.col("role").cum_min(reverse=True).over("student")
    while forecast and not rows["role"].equals(moved := rows.select(onwards).to_series()):
        rows = rows.with_columns(moved).with_columns(pl.col("role").min().over("same"))
    role[doubled] = rows["role"].to_numpy()
    if len(np.unique(role)) < 3:
        raise UserError("The latest answers are all copies of earlier ones, so none can be held out. Split by student.")
    return role


def _cut(seconds: Array, settings: SplitSettings) -> Array:
    moments, counts = np.unique(seconds, return_counts=True)
    if len(moments) < 3:
        raise UserError(f"A split by time needs three different times, and the log has {len(moments)}.")
    train, tuned, _ = _sizes(len(seconds), "answers", settings.tune, settings.holdout)
    before = np.cumsum(counts) - counts
    first, second = (int(np.abs(before - target).argmin()) for target in (train, train + tuned))
    first = min(max(first, 1), len(moments) - 2)
    return np.searchsorted(moments[[first, max(second, first + 1)]], seconds, side="right").astype(np.int8)
