"""The first two tiers: choosing features, and out-of-fold predictions on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.training.dataset import PARTS, Dataset, spread
from pipeline.training.ensemble import bagged
from pipeline.training.examples import Examples, Target, inputs_for
from pipeline.training.fitting import Fitted, Learner, train
from pipeline.training.learners import adapter

Logits: TypeAlias = Mapping[str, Array]
"""One model's logits for the examples of each part: `train`, `tune` and `holdout`."""

_HOLDOUT_BATCH = 50_000


@dataclass(frozen=True)
class Trained:
    fitted: Fitted
    logits: Logits


def rank_features(dataset: Dataset, target: Target, learner: Learner, offset: str | None, max_rows: int) -> Trained:
    """Fit one learner on a sample of the rows with every feature, for its importances."""
    names, sizes = inputs_for(target, dataset.stage_of), {"train": max_rows, "tune": max_rows // 3 + 1, "holdout": None}
    parts = [dataset.positions(target, part, most) for part, most in sizes.items()]
    positions = np.concatenate(parts)
    features, rows = dataset.features(names, positions), dataset.rows[positions]
    fitting, tune, holdout = np.split(np.arange(len(positions)), np.cumsum([len(part) for part in parts])[:-1])

    def examples(chosen: Array) -> Examples:
        return Examples.of(target, features, rows, chosen, dataset.n_options)

    fitted = train(learner, examples(fitting), examples(tune), names, dataset.offset(target, offset))
    batches = np.array_split(holdout, len(holdout) // _HOLDOUT_BATCH + 1)
    return Trained(fitted, {"holdout": np.concatenate([fitted.logits(examples(batch)) for batch in batches])})


def top_features(rankers: Iterable[Fitted], top: int) -> list[str]:
    """The union of each learner's most important features."""
    best = (sorted(each.importance, key=each.importance.__getitem__, reverse=True)[:top] for each in rankers)
    return sorted({name for names in best for name in names})


def fit_fold(
    dataset: Dataset,
    target: Target,
    learner: Learner,
    offset: str | None,
    selections: Sequence[Sequence[str]],
    fold: int | None,
    max_rows: int | None = None,
) -> Trained:
    """Fit on all folds but one, and predict that fold, tune and the holdout. With no fold, fit on all.

    The inputs are those in any of `selections`, or with none every feature. It learns from at most `max_rows` rows.
    """
    names, offset = _inputs(dataset, target, learner, selections), dataset.offset(target, offset)
    features = dataset.features([*names, *filter(None, [offset])])
    positions = {part: dataset.positions(target, part) for part in PARTS}
    left_out = dataset.in_fold(positions["train"], -1 if fold is None else fold)
    fitting, positions["train"] = positions["train"][~left_out], positions["train"][left_out]
    parts = {part: dataset.examples(target, features, chosen) for part, chosen in positions.items()}
    fitted = train(learner, dataset.examples(target, features, spread(fitting, max_rows)), parts["tune"], names, offset)
    return Trained(fitted, {part: fitted.logits(examples) for part, examples in parts.items()})


def _inputs(dataset: Dataset, target: Target, learner: Learner, selections: Sequence[Sequence[str]]) -> list[str]:
    if own := getattr(adapter(learner.kind), "inputs", None):
        return list(own(target, list(dataset.stage_of)))
    return sorted(set[str]().union(*selections)) if selections else inputs_for(target, dataset.stage_of)


def join_folds(dataset: Dataset, target: Target, folds: Sequence[Logits]) -> Logits:
    """One model's logits: bagged on tune and the holdout and, given several folds, out of fold on train."""
    logits = {part: bagged([each[part] for each in folds]) for part in ("tune", "holdout")}
    if len(folds) > 1:
        rows = dataset.examples(target, pl.DataFrame(), dataset.positions(target, "train")).row
        logits["train"] = np.empty(len(rows), np.float32)
        for fold, each in enumerate(folds):
            logits["train"][dataset.in_fold(rows, fold)] = each["train"]
    return logits
