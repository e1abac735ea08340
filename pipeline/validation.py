"""Cross-validation of the whole method: each answer is scored by a model that was trained without its fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit

from pipeline.compiled import Array
from pipeline.config.project import Project
from pipeline.data.identities import Identities
from pipeline.data.log import Log
from pipeline.data.ordering import arrange
from pipeline.data.rows import RowReader
from pipeline.data.settings import Reading
from pipeline.data.split import SplitSettings, deal_folds, split_log
from pipeline.errors import UserError
from pipeline.frames import train_model
from pipeline.training.baselines import predict_baselines
from pipeline.training.metrics import correctness_scores, scores_with_intervals

MOST_FOLDS = 100


@dataclass(frozen=True)
class CrossValidation:
    """Out-of-fold results.

    Attributes:
        scores: A row for each model and metric. `value` is over all answers, with a 95% interval over students from
            `low` to `high`. `mean` and `std` are over the folds. The models are `chalkboost` and two baselines.
        predictions: Each answer's ids, `correct`, `fold` and `p_correct`.
        notes: What the reader and the split have to say about the data.
    """

    scores: pl.DataFrame
    predictions: pl.DataFrame
    notes: list[str]


def cross_validate_log(
    project: Project,
    log: Log,
    reader: RowReader,
    folds: int | str,
    threads: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> CrossValidation:
    """`folds` is a number, or a key of the log, which no feature is then given. Predictions are in the log's order."""
    settings: SplitSettings = project.stages["split"].params
    ids = Identities(log)
    unit, notes = ids.unit, ids.notes()
    if isinstance(folds, str):
        fold, labels = _given(log, folds, project.protocol), log.catalog.ids[folds].gather(log.answers[folds])
        log, notes = Log(log.answers.drop(folds), log.catalog), _parted_copies(ids, fold) or notes
    else:
        labels = pl.Series(fold := deal_folds(log, settings, project.protocol, _counted(folds)))
    logits = {name: np.empty(len(fold)) for name in ("chalkboost", "rasch", "question_mean")}
    parts = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    for done, rows in enumerate(parts):
        progress(done, len(parts))
        others = fold != fold[rows[0]]
        training = Log(arrange(log.answers.filter(others)).select(log.answers.columns), log.catalog)
        split = split_log(training, settings, project.protocol, hold_out=False).frame
        model = train_model(project, training, reader, split, threads)
        logits["chalkboost"][rows] = logit(model.probabilities(log.answers[rows].drop("step"), [], log.catalog)[:, 0])
        for name, values in predict_baselines(log, others, rows, project.protocol).logits.items():
            logits[name][rows] = values
    named = {name: log.catalog.ids[name].gather(log.answers[name]) for name in ("student", "question")}
    predictions = pl.DataFrame(
        {**named, "correct": log.answers["correct"], "fold": labels, "p_correct": expit(logits["chalkboost"])}
    )
    return CrossValidation(_scores(log.answers["correct"].to_numpy(), logits, unit, parts), predictions, notes)


def _counted(folds: int) -> int:
    if not 2 <= folds <= MOST_FOLDS:
        raise UserError(f"Cross-validation takes from 2 to {MOST_FOLDS} folds, not {folds:,}.")
    return folds


def _given(log: Log, column: str, protocol: str) -> Array:
    fold = log.answers[column]
    if fold.has_nulls():
        raise UserError(f"The fold column '{column}' is empty for {fold.null_count():,} answers.")
    _counted(fold.n_unique())
    if protocol == "forecast" and log.answers.select("student", column).n_unique() > log.answers["student"].n_unique():
        raise UserError(
            f"'{column}' puts one student's answers in several folds, so a forecast would train on their later ones. "
            "Give each student one fold, or use the completion protocol."
        )
    return fold.to_numpy()


def _parted_copies(ids: Identities, fold: Array) -> list[str]:
    """The user's folds are kept as they are, so say where they part an answer from its copy or its pasted twin."""
    rows = pl.DataFrame({"same": ids.of("row")[1], "fold": fold}).filter(ids.doubled)
    parted = rows.filter(pl.n_unique("fold").over("same") > 1).height
    return [f"These folds part {parted:,} answers from their copies, which flatters the scores."] * bool(parted)


def _scores(y: Array, logits: dict[str, Array], unit: Array, folds: list[Array]) -> pl.DataFrame:
    rows = []
    for model, values in logits.items():
        pooled = scores_with_intervals(y, values, unit)
        for each in pl.DataFrame([correctness_scores(y[part], values[part]) for part in folds]):
            rows.append(
                {"model": model, "metric": each.name, **pooled[each.name], "mean": each.mean(), "std": each.std()}
            )
    return pl.DataFrame(rows)


def with_key(settings: Reading, header: str) -> dict[str, list[str]]:
    """The lists of declared columns, with `header` among the keys and nowhere else."""
    lists = {
        name: [each for each in getattr(settings, name) if each != header] for name in ("keys", "features", "signals")
    }
    return lists | {"keys": [*lists["keys"], header]}
