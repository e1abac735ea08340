"""What some new columns add to a model, by boosting from its out-of-fold logits with them and without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.split import TRAIN, TUNE
from pipeline.featurize.nested import Folded
from pipeline.training.ensemble import AVERAGE, Choice
from pipeline.training.examples import Examples
from pipeline.training.fitting import Fitted, Learner, train
from pipeline.training.learners.linear import newton
from pipeline.training.metrics import log_loss
from pipeline.training.stacking import Stack
from pipeline.training.tiers import fit_fold, join_folds

_CURRENT = "the current model's logit"
_TREES = {
    "learner": "lightgbm", "rounds": 60, "patience": 4, "learning_rate": 0.3, "num_leaves": 8, "feature_fraction": 1,
    "min_data_in_leaf": 50, "max_bin": 63,
}  # fmt: skip
_STOP_EVERY = 5
_REFITS = 3
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
# An existing column whose ranks correlate this well with a new one's holds much the same.
_ALIKE, _SAME = 0.8, 0.9999


class Lookalike(NamedTuple):
    """An existing `column`. If it ranks the rows in the `same` way as a new one, trees cannot tell the two apart."""

    column: str
    same: bool


@dataclass(frozen=True)
class Addition:
    """The scored `rows`' logits `without` and `with_` the new columns, and each column's share of the gain."""

    rows: Array
    without: Array
    with_: Array
    shares: dict[str, float]


def current_logits(
    stack: Stack, choice: Choice, learner: Learner, offset: str | None, selections: Sequence[Sequence[str]]
) -> Array:
    """The served model's logits for the train and tune rows in order, none from a learner that was fitted on the row.

    The stack's regressors saw every train row, so their inputs' average stands in. Where the models have one fold,
    `learner` is fitted on folds of train, with `offset` and `selections`.
    """
    dataset, role = stack.dataset, stack.dataset.rows["role"].to_numpy()
    if dataset.rows["fold"].n_unique() > 1:
        found = stack.candidates("train")[0]
    elif choice.name not in (found := replace(stack, members={}).candidates("train")[0]):
        fold = (pl.col("draw").rank("dense") % _REFITS).cast(pl.Int16)
        dealt = replace(dataset, rows=dataset.rows.with_columns(fold=fold))
        folds = [fit_fold(dealt, "correct", learner, offset, selections, each).logits for each in range(_REFITS)]
        found = {AVERAGE: join_folds(dealt, "correct", folds)["train"]}
    logits, name = np.empty(len(role), np.float32), choice.name if choice.name in found else AVERAGE
    logits[role == TRAIN], logits[role == TUNE] = found[name], stack.candidates("tune")[0][name]
    return np.asarray(logits[(role == TRAIN) | (role == TUNE)])


def lookalikes(new: pl.DataFrame, existing: pl.DataFrame) -> dict[str, Lookalike]:
    """For each new column that is much like an existing one on the same few rows, that one."""
    likeness = np.abs(_standard_ranks(new).T @ _standard_ranks(existing))
    closest = zip(new.columns, likeness.argmax(axis=1).tolist(), likeness.max(axis=1), strict=True)
    return {
        name: Lookalike(existing.columns[at], bool(value >= _SAME)) for name, at, value in closest if value >= _ALIKE
    }


def _standard_ranks(frame: pl.DataFrame) -> Array:
    ranks = np.column_stack([column.cast(pl.Float32).fill_null(np.nan).rank() for column in frame]).astype(np.float32)
    ranks -= ranks.mean(axis=0)
    return np.asarray(ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9))


def boost(new: Folded, known: pl.DataFrame, rows: pl.DataFrame, logits: Array, threads: int) -> Addition:
    """Cross-validate small trees that start from `logits`. `rows` has each row's `correct` and `draw`.

    Both arms get the logit and the `known` columns, so recalibrating, or boosting further on those, is no gain.
    """
    logits = _recalibrated(logits, rows["correct"].to_numpy())
    known, names = pl.DataFrame([*known, pl.Series(_CURRENT, logits)]), new.versions[0].columns
    y, stops = rows["correct"].to_numpy(), (rows["draw"].to_numpy() * 2**24).astype(np.int64) % _STOP_EVERY == 0
    without, with_, shares = np.full(len(y), np.nan), np.full(len(y), np.nan), np.zeros(len(names))
    for fold in np.unique(new.fold[new.fold >= 0]).tolist():
        (fitting, columns), scored = new.training(fold), np.flatnonzero(new.fold == fold)
        if not len(fitting):
            continue
        features, learner = columns.hstack(known[fitting]), Learner(_TREES, fold, threads)
        parts = [
            Examples(features, np.flatnonzero(part), y=y[fitting][part]) for part in (~stops[fitting], stops[fitting])
        ]
        control, fitted = (_trees(learner, parts[0], parts[1], each) for each in (known.columns, features.columns))
        versions = [Examples(each[scored].hstack(known[scored]), np.arange(len(scored))) for each in new.versions]
        without[scored] = control.logits(versions[0])
        with_[scored] = np.mean([fitted.logits(each) for each in versions], axis=0)
        shares += [fitted.importance[name] for name in names]
    scored, shares = np.flatnonzero(~np.isnan(without)), shares / max(shares.sum(), 1e-30)
    # Trees that were unlucky without the new columns would make any column look good.
    without = min(without[scored], logits[scored], key=partial(log_loss, y[scored]))
    return Addition(scored, without, with_[scored], dict(zip(names, shares.tolist(), strict=True)))


def _recalibrated(logits: Array, y: Array) -> Array:
    """By a line with a few bends. Trees learn it unevenly, and the new columns would get the credit."""
    bends = np.column_stack([logits, *(np.maximum(logits - knot, 0) for knot in np.quantile(logits, _KNOTS))])
    weights, bias = newton(bends, y, logits, np.ones(len(_KNOTS) + 2))
    return np.asarray(logits + bends @ weights + bias, np.float32)


def _trees(learner: Learner, examples: Examples, stop: Examples, names: list[str]) -> Fitted:
    """Early stopping keeps at least one tree. This keeps none if even that does harm."""
    fitted = train(learner, examples, stop, names, _CURRENT)
    helped = len(stop) and log_loss(stop.y, fitted.logits(stop)) < log_loss(stop.y, fitted.start(stop))
    return fitted if helped else replace(fitted, files={})
