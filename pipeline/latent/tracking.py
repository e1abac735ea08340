"""A student's own effects on top of an item model: which bear on an answer, and how they move as answers come.

The effects and their dynamics are those of the `ability` feature family, so its fitted constants apply unchanged.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.data.log import Log
from pipeline.latent.design import Design, Slot
from pipeline.latent.effects import Shifts, fit_effects
from pipeline.latent.items import Items, ItemSettings, fit_items, predictive_logit
from pipeline.latent.online import PEEK, VARIANCE, run_filter
from pipeline.latent.subjects import question_weights, tag_weights

DYNAMICS = ("variance", "step_fading", "time_fading", "drift", "gain")
# Each kind of effect's general-purpose `DYNAMICS`. A search for better ones starts here.
USUAL = {
    "overall": (0.8, 0.001, 0.003, 0.002, 0.003),
    "traits": (0.7, 0.002, 0.003, 0.002, 0.001),
    "form": (0.2, 0.2, 0.5, 0.003, 0.003),
    "subjects": (0.2, 0.002, 0.01, 0.003, 0.03),
    "topic": (0.2, 0.05, 0.1, 0.01, 0.03),
    "repeat": (0.2, 0.01, 0.03, 0.01, 0.1),
    "quiz": (0.1, 0.003, 0.03, 0.003, 0.003),
    "day": (0.1, 0.003, 0.03, 0.003, 0.003),
}
# The variance among students of how far, in logits, the filter lags behind them.
_LAG_VARIANCE = 0.15


def is_ordered(answers: pl.DataFrame) -> bool:
    return "time" in answers or "order" in answers


def column(rows: pl.DataFrame, name: str, missing: float = -1) -> Array:
    return rows[name].fill_null(missing).to_numpy() if name in rows else np.full(len(rows), missing)


@dataclass(frozen=True)
class Tracker:
    """`dynamics` has the `DYNAMICS` of each kind of effect in use. Without an order, only the variance matters.

    The effects' variances are kept one by one, so their sum misstates the error of a logit by a factor, `inflation`.
    """

    items: Items
    dynamics: Mapping[str, Array]
    ordered: bool
    inflation: float = 1.0

    @classmethod
    def of(cls, log: Log, items: Items | None = None, constants: Mapping[str, float] | None = None) -> "Tracker":
        """`items` and `constants` are the `ability` family's, where a model has them."""
        answers, known = log.answers, constants or {}
        if items is None:
            student, question, correct = (column(answers, name) for name in ("student", "question", "correct"))
            settings, subjects = ItemSettings(slopes=True, sweeps=5), question_weights(log.catalog)
            items = fit_items(student, question, correct, subjects.shape[0], settings, subjects)
        ordered = is_ordered(answers)
        used = {
            "overall": True,
            "traits": items.loadings.shape[1] > 1,
            "form": ordered,
            "subjects": "tags" in answers,
            "topic": ordered or "tags" in answers,
            "repeat": True,
            "quiz": "quiz" in answers,
        }
        dynamics = {
            name: np.array([known.get(f"{name}.{what}", usual) for what, usual in zip(DYNAMICS, row, strict=True)])
            for name, row in USUAL.items()
            if used.get(name)
        }
        return cls(items, dynamics, ordered)

    @property
    def priors(self) -> Array:
        return np.array(list(self.dynamics.values()))

    def terms(self, rows: pl.DataFrame, catalog: Catalog) -> "Terms":
        lists = tag_weights(catalog)
        question, tags = column(rows, "question"), column(rows, "tags") % lists.shape[0]
        known = len(self.items.mean)
        item, items = np.where(question < known, question, known + tags), self.items.with_new(lists)
        loadings = items.loadings * (1 - items.guess[:, None])
        repeat = Slot.one_each(question, catalog.size("question"))
        slots = {
            "overall": Slot.shared(item, loadings[:, 0]),
            "form": Slot.shared(item, loadings[:, 0]),
            "subjects": Slot(tags, lists),
            "topic": Slot.one_each(tags, lists.shape[0]) if "tags" in rows else repeat,
            "repeat": repeat,
            "quiz": Slot.one_each(column(rows, "quiz"), catalog.size("quiz")),
        }
        if "traits" in self.dynamics:
            slots["traits"] = Slot(item, csr_array(loadings[:, 1:]))
        design = Design.of([slots[name] for name in self.dynamics])
        weights = csr_array((design.weights, design.effects, design.starts), shape=(len(rows), len(design.slots)))
        offset = predictive_logit(items.easiness, np.zeros(1), items.guess)
        return Terms(offset[item], items.spread[item, 0], weights, design.slots)

    def peek(self, answers: pl.DataFrame, terms: "Terms", moments: pl.DataFrame, asked: "Terms") -> "Reading":
        """The effects of `asked`, as they stood at each of `moments`: a `student`, a `step` and perhaps a `time`."""
        place = [name for name in ("student", "step", "time") if name in moments]
        rows = pl.concat([moments.select(*place, correct=PEEK), answers], how="diagonal_relaxed")
        order = rows.select(pl.arg_sort_by("student", "step", maintain_order=True)).to_series().to_numpy()
        rows, terms, places = rows[order], asked.above(terms)[order], np.argsort(order)[: len(moments)]
        shifts = self.shifts(rows, terms)
        lag = _lags(rows, terms.logit(shifts))[places] if self.ordered else np.zeros(len(places))
        return Reading(Shifts(shifts.mean[places], shifts.variance[places]), lag)

    def shifts(self, rows: pl.DataFrame, terms: "Terms") -> Shifts:
        """Each row's effects: as they stood before its step or, without an order, from all the student's answers."""
        student, correct = column(rows, "student"), column(rows, "correct")
        design = Design(
            terms.weights.indptr.astype(np.int64),
            terms.weights.indices.astype(np.int32, copy=False),
            terms.weights.data.astype(np.float32, copy=False),
            terms.slots,
        )
        if not self.ordered:
            return fit_effects(student, correct, terms.offset, design, self.priors[:, VARIANCE])
        step, time = column(rows, "step"), column(rows, "time", np.nan)
        return run_filter(student, step, time, correct, terms.offset, design, self.priors)


class Reading(NamedTuple):
    """The effects at some moments, and by how many logits the student seems to be ahead of them."""

    shifts: Shifts
    lag: Array


def _lags(rows: pl.DataFrame, logit: Array) -> Array:
    """How far the filter is behind each row's student, from the rows above. `logit` is its forecast of each.

    One who keeps improving keeps beating the forecasts. Later answers weigh more, as the first only find the level.
    """
    correct, p = column(rows, "correct"), expit(logit)
    weight = np.where(correct < 0, 0.0, column(rows, "step"))
    sums = rows.select("student").with_columns(
        surprise=weight * (correct - p), slope=weight * p * (1 - p), noise=weight**2 * p * (1 - p)
    )
    surprise, slope, noise = sums.select(pl.exclude("student").cum_sum().shift(fill_value=0).over("student"))
    return (surprise * slope / (slope**2 + noise / _LAG_VARIANCE)).fill_nan(0).to_numpy()


@dataclass(frozen=True)
class Terms:
    """Row `i`'s logit is `offset[i]`, whose variance is `spread[i]`, plus `weights[i]` times the student's effects.

    Effect `e` is of kind number `slots[e]`.
    """

    offset: Array
    spread: Array
    weights: csr_array
    slots: Array

    def __getitem__(self, rows: Array) -> "Terms":
        return Terms(self.offset[rows], self.spread[rows], self.weights[rows], self.slots)

    def above(self, other: "Terms") -> "Terms":
        offset, spread = np.concatenate([self.offset, other.offset]), np.concatenate([self.spread, other.spread])
        return Terms(offset, spread, vstack([self.weights, other.weights], format="csr"), self.slots)

    def logit(self, shifts: Shifts) -> Array:
        """The log odds of a right answer, allowing for what is unknown."""
        return predictive_logit(self.offset + shifts.mean.sum(axis=1), self.spread + shifts.variance.sum(axis=1))
