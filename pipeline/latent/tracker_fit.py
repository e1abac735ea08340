"""Fitting a tracker to a log: its dynamics where a model has none, and the true size of its errors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.log import Log
from pipeline.latent.design import best_priors
from pipeline.latent.items import Items
from pipeline.latent.online import VARIANCE
from pipeline.latent.tracking import Reading, Terms, Tracker, column

SEARCH_ROWS, _ERROR_ROWS = 20_000, 100_000
_HIDDEN_SHARE, _RUN = 0.3, 4
# What `inflation` usually is, and how far it strays from that between logs.
_USUAL_INFLATION, _INFLATION_SPREAD = 0.75, 0.3
# A student goes on changing during a run. On simulated learners, this share of its error was there at its start.
_AT_START = 0.9


def fit_tracker(log: Log, items: Items | None = None, constants: Mapping[str, float] | None = None) -> Tracker:
    """`items` and `constants` are the `ability` family's, where a model has them. Its dynamics are kept."""
    known = constants if constants and "overall.drift" in constants else None
    tracker = Tracker.of(log, items, known)
    if known is None:
        rows = some_students(log.answers, SEARCH_ROWS)
        tracker = _with_dynamics(tracker, rows, tracker.terms(rows, log.catalog))
    rows = some_students(log.answers, _ERROR_ROWS)
    return replace(tracker, inflation=_inflation(tracker, rows, tracker.terms(rows, log.catalog)))


def some_students(answers: pl.DataFrame, rows: int) -> pl.DataFrame:
    """About `rows` answers, of students drawn at random."""
    student = column(answers, "student")
    drawn = np.random.default_rng(0).permutation(student.max() + 1)
    before = np.cumsum(counts := np.bincount(student)[drawn]) - counts
    return answers.filter(np.isin(student, drawn[before < rows])).head(2 * rows)


def _hide_some(rows: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    hidden = np.random.default_rng(0).random(len(rows)) < _HIDDEN_SHARE
    return rows.with_columns(correct=np.where(hidden, -1, column(rows, "correct"))), hidden


def _with_dynamics(tracker: Tracker, rows: pl.DataFrame, terms: Terms) -> Tracker:
    """Recent form is not fitted, so mastery follows a student who changes even where the log holds none who does."""
    free = np.zeros(tracker.priors.shape, bool)
    free[np.array(list(tracker.dynamics)) != "form", slice(None) if tracker.ordered else VARIANCE] = True
    shown, scored = (rows, np.ones(len(rows), bool)) if tracker.ordered else _hide_some(rows)

    def changed(logs: Array) -> Tracker:
        priors = tracker.priors
        priors[free] = np.exp(logs)
        return replace(tracker, dynamics=dict(zip(tracker.dynamics, priors, strict=True)))

    def logits(logs: Array) -> Array:
        return terms.logit(changed(logs).shifts(shown, terms))[scored]

    return changed(best_priors(logits, column(rows, "correct")[scored], np.log(tracker.priors[free]), steps=4))


def _inflation(tracker: Tracker, rows: pl.DataFrame, terms: Terms) -> float:
    """Answers that one state predicts share its error, so the covariance of their residuals measures that error."""
    topic = ["student", *(["tags"] if "tags" in rows else [])]
    runs, (shifts, lag), used = _runs(tracker, rows, terms, topic)
    p = expit(replace(terms, offset=terms.offset + lag).logit(shifts))
    shared = np.array(list(tracker.dynamics)) != "repeat"
    error = np.sqrt(shifts.variance[:, shared].sum(axis=1) / (1 + np.pi / 8 * shifts.variance.sum(axis=1)))
    values = runs.select(*topic, "run", "question", found=column(rows, "correct") - p, claimed=p * (1 - p) * error)
    values = values.filter(used).unique([*topic, "run", "question"], keep="first", maintain_order=True)
    both = pl.col("found", "claimed")
    products = values.group_by(*topic, "run", maintain_order=True).agg(both.sum() ** 2 - both.pow(2).sum())
    found, claimed = products["found"].to_numpy(), products["claimed"].to_numpy().sum()
    noise, prior = found @ found + 1, _INFLATION_SPREAD**-2
    estimate = (found.sum() * claimed / noise + _USUAL_INFLATION * prior) / (claimed**2 / noise + prior)
    return float(np.clip(estimate * (_AT_START if tracker.ordered else 1), 0.15, 3))


def _runs(tracker: Tracker, rows: pl.DataFrame, terms: Terms, topic: list[str]) -> tuple[pl.DataFrame, Reading, Array]:
    """The rows in `run`s on one topic, their effects from a state that saw none of their run, and which to use."""
    if not tracker.ordered:
        shown, hidden = _hide_some(rows)
        return rows.with_columns(run=0), Reading(tracker.shifts(shown, terms), np.zeros(len(rows))), hidden
    runs = rows.with_columns(run=pl.int_range(pl.len()).reverse().over(topic) // _RUN)
    runs = runs.with_columns(pl.col(name).first().over(*topic, "run") for name in ("step", "time") if name in rows)
    # Mastery is read at the end of a student's answers, where errors are unlike those at the start.
    late = runs.select(pl.col("step") * 3 >= pl.col("step").max().over("student")).to_series().to_numpy()
    return runs, tracker.peek(rows, terms, runs, terms), late
