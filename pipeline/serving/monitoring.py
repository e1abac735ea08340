"""Scoring a saved model on labelled rows, and saying what to do about it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.special import expit, logit

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.featurize.view import at
from pipeline.intervals import FEWEST_STUDENTS, Resampler
from pipeline.serving.drift import FEWEST_ANSWERS, Scored, Signal, signals
from pipeline.serving.updating import NewAnswers, with_answers
from pipeline.training.evaluation import CHOSEN
from pipeline.training.metrics import calibration_bins, scores_with_intervals
from pipeline.training.model import TrainedModel

Verdict = Literal["stable", "update", "run", "too few"]
_SCORES = ("log_loss", "auc", "accuracy")
_BASELINE_SMOOTHING = 5
_SIGNS = {
    "bias": "students are right {} often than it predicts",
    "overconfidence": "it is surer than the answers bear out",
    "questions": "some questions are harder or easier than it thinks",
}
_ADVICE = {
    "stable": "No drift: the model's chances still fit these answers.",
    "too few": f"Too few new answers for a verdict, which needs {FEWEST_ANSWERS} from {FEWEST_STUDENTS} students.",
    "update": "The model has drifted: {}. Add these answers to the data and use `chalkboost update`. "
    "A trial update on half of them put most of this right for the other half.",
    "run": "The model has drifted: {}. A trial update did not put this right. "
    "Check the data for changed keys, ids or marking, and then retrain with `chalkboost run`.",
}


@dataclass(frozen=True)
class Checkup:
    """What `evaluate` found. docs/production.md describes the tables.

    Attributes:
        verdict: `stable`; drifted, with `update` or `run` as the remedy; or `too few` new answers to tell.
        answers: How many rows were scored.
        held: How many were left out because the model has taken them in.
    """

    verdict: Verdict
    answers: int
    held: int
    notes: list[str]
    scores: pl.DataFrame = field(default_factory=pl.DataFrame)
    calibration: pl.DataFrame = field(default_factory=pl.DataFrame)
    slices: pl.DataFrame = field(default_factory=pl.DataFrame)
    signals: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def drifted(self) -> bool:
        return self.verdict in ("update", "run")

    @property
    def advice(self) -> str:
        """The verdict, in words."""
        alarms = [row for row in self.signals.to_dicts() if row["alarm"]]
        signs = [_SIGNS[row["signal"]].format("more" if row["change"] > 0 else "less") for row in alarms]
        return _ADVICE[self.verdict].format("; ".join(signs))

    def as_json(self) -> dict[str, Any]:
        parts = {name: part.to_dicts() if isinstance(part, pl.DataFrame) else part for name, part in vars(self).items()}
        return {"version": 1, "drifted": self.drifted, "advice": self.advice, **parts}


def check_up(model: TrainedModel, table: object) -> Checkup:
    new = NewAnswers.read(model, table)
    if new.rows.is_empty():
        return Checkup("too few", 0, new.held, new.notes)
    now, baseline = _scored(model, new.rows, new.catalog), _question_means(model, new.rows)
    found = _signals(model, now) if now.is_enough else []
    verdict: Verdict = "stable" if found else "too few"
    if alarms := [signal.name for signal in found if signal.alarming]:
        verdict = "update" if _update_cures(model, new, now, alarms) else "run"
    scores = [{"scored": "model", **_scores(now)}]
    scores += [{"scored": "model, on its holdout", **_holdout_scores(model)}] if model.evaluation else []
    scores += [{"scored": "each question's mean", **_scores(Scored(now.correct, baseline, now.student, now.question))}]
    slices = [{"slice": name, **_scores(now[rows]), **_rates(now[rows])} for name, rows in _slices(model, new.rows)]
    tests = [
        {"signal": each.name, "change": each.change.value, "change_low": low, "change_high": high}
        | {"alarm": each.alarming}
        for each in found
        for low, high in [each.interval]
    ]
    tables = (pl.DataFrame(rows, infer_schema_length=None) for rows in (scores, _calibration(now), slices, tests))
    return Checkup(verdict, len(new.rows), new.held, new.notes, *tables)


def _scored(model: TrainedModel, rows: pl.DataFrame, catalog: Catalog) -> Scored:
    logits = logit(model.probabilities(rows, [], catalog)[:, 0])
    return Scored(rows["correct"].to_numpy(), logits, rows["student"].to_numpy(), rows["question"].to_numpy())


def _counts(model: TrainedModel, name: str, codes: Array, weights: Array | None = None) -> Array:
    return at(np.bincount(model.answers[name].to_numpy(), weights), codes, 0)


def _question_means(model: TrainedModel, rows: pl.DataFrame) -> Array:
    correct, question = model.answers["correct"].to_numpy(), rows["question"].to_numpy()
    right = _counts(model, "question", question, correct) + _BASELINE_SMOOTHING * correct.mean()
    return np.asarray(logit(right / (_counts(model, "question", question) + _BASELINE_SMOOTHING)))


def _signals(model: TrainedModel, now: Scored) -> list[Signal]:
    holdout = None
    if model.evaluation:
        correct, logits, unit = (
            model.evaluation.rows[name].to_numpy() for name in ("correct", f"logit:{CHOSEN}", "unit")
        )
        holdout = Scored(correct, logits, unit, np.zeros_like(unit))
    return signals(now, holdout, model.train_rows, _counts(model, "question", now.question))


def _update_cures(model: TrainedModel, new: NewAnswers, now: Scored, alarms: list[str]) -> bool:
    """Try it: update on half of the rows, and see whether each alarm is at least halved on the other half."""
    units = np.unique(now.student, return_inverse=True)[1] if model.protocol == "forecast" else np.arange(len(new.rows))
    taken = np.random.default_rng(0).permutation(units.max() + 1)[units] % 2 == 0
    updated = with_answers(model, new.rows.filter(taken), new.catalog)
    before, after = (
        _signals(model, now[~taken]),
        _signals(model, _scored(updated, new.rows.filter(~taken), new.catalog)),
    )
    return all(late.size < early.size / 2 for early, late in zip(before, after, strict=True) if early.name in alarms)


def _flat(scores: dict[str, Any]) -> dict[str, Any]:
    row = {name: scores[name] for name in ("answers", "students")}
    for name in _SCORES:
        row |= {name: scores[name]["value"], f"{name}_low": scores[name]["low"], f"{name}_high": scores[name]["high"]}
    return row | {"calibration_error": scores["calibration_error"]["value"]}


def _scores(scored: Scored) -> dict[str, Any]:
    return _flat(scores_with_intervals(scored.correct, scored.logit, scored.student))


def _holdout_scores(model: TrainedModel) -> dict[str, Any]:
    assert model.evaluation
    return _flat(model.evaluation.metrics["holdout"]["all"])


def _rates(scored: Scored) -> dict[str, float]:
    return {"predicted": float(expit(scored.logit).mean()), "observed": float(scored.correct.mean())}


def _calibration(scored: Scored) -> list[dict[str, Any]]:
    bins, resampler, table = calibration_bins(expit(scored.logit)), Resampler.of(scored.student), []
    for rows in (bins == number for number in np.unique(bins)):
        low, high = resampler[rows].mean(scored.correct[rows]).interval or (None, None)
        table.append({"answers": int(rows.sum()), **_rates(scored[rows]), "observed_low": low, "observed_high": high})
    return table


def _slices(model: TrainedModel, rows: pl.DataFrame) -> list[tuple[str, Array]]:
    masks, catalog = dict[str, Array](), model.reader.catalog
    for name in ("student", "question"):
        seen = _counts(model, name, rows[name].to_numpy()) > 0
        masks |= {f"seen {name}s": seen, f"new {name}s": ~seen}
    if catalog.calendar and "time" in rows:
        stamps = (rows["time"] * 1e3).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        week = stamps.dt.convert_time_zone(catalog.timezone).dt.date().dt.truncate("1w")
        masks |= {
            f"week of {day}": (week == day).fill_null(False).to_numpy() for day in week.drop_nulls().unique().sort()
        }
    return [(name, mask) for name, mask in masks.items() if mask.any()]
