"""Scores of probabilities against what happened."""

from typing import Any

import numpy as np
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.intervals import Estimate, Resampler

_CALIBRATION_BINS = 10


def losses(y: Array, logits: Array) -> Array:
    """Each example's log loss."""
    return np.asarray(np.logaddexp(0, (1.0 - 2.0 * y) * logits))


def log_loss(y: Array, logits: Array) -> float:
    return float(losses(y, logits).mean()) if len(y) else 0.0


def auc(y: Array, score: Array) -> float | None:
    """The area under the ROC curve, or None if there is only one class."""
    right, wrong = np.sort(score[y == 1]), np.sort(score[y == 0])
    if not len(right) or not len(wrong):
        return None
    below = np.searchsorted(wrong, right, "left") + np.searchsorted(wrong, right, "right")
    return float(below.mean() / 2 / len(wrong))


def calibration_bins(p: Array) -> Array:
    return np.asarray(np.minimum(p * _CALIBRATION_BINS, _CALIBRATION_BINS - 1), int)


def calibration_error(y: Array, p: Array) -> float:
    """The mean gap between predicted and observed rates, over ten bins of equal width."""
    return float(np.abs(np.bincount(calibration_bins(p), y - p)).sum() / len(y))


def correctness_scores(y: Array, logits: Array) -> dict[str, float | None]:
    p = expit(logits.astype(np.float64))
    accuracy = float(((p > 0.5) == y).mean())
    return {
        "log_loss": log_loss(y, logits),
        "auc": auc(y, logits),
        "accuracy": accuracy,
        "calibration_error": calibration_error(y, p),
    }


def option_outcomes(option: Array, probabilities: Array) -> tuple[Array, Array]:
    """Whether each row's likeliest option was the one chosen, and each row's log loss. Both are NaN with no option."""
    chance = probabilities[np.arange(len(option)), option]
    hit, loss = probabilities.argmax(axis=1) == option, -np.log(np.maximum(chance, 1e-9))
    return np.where(option < 0, np.nan, hit), np.where(option < 0, np.nan, loss)


def option_scores(hit: Array, loss: Array) -> dict[str, float | None]:
    known = ~np.isnan(hit)
    return {
        name: float(values[known].mean()) if known.any() else None
        for name, values in (("log_loss", loss), ("accuracy", hit))
    }


def estimates(y: Array, logits: Array, resampler: Resampler) -> dict[str, Estimate]:
    """The `correctness_scores`, with their resamples."""
    p = expit(logits.astype(np.float64))
    return {
        "log_loss": resampler.mean(losses(y, logits)),
        "auc": resampler.auc(y, logits),
        "accuracy": resampler.mean((p > 0.5) == y),
        "calibration_error": resampler.absolute_mean(y - p, calibration_bins(p)),
    }


def scores_with_intervals(y: Array, logits: Array, student: Array) -> dict[str, Any]:
    """Counts, and each score's `value` with the `low` and `high` ends of its 95% interval over students."""
    resampler, scores = Resampler.of(student), {}
    for name, estimate in estimates(y, logits, resampler).items():
        # Resampling adds to the noise that calibration error counts, so its interval would lie too high.
        low, high = (name != "calibration_error" and estimate.interval) or (None, None)
        scores[name] = {"value": estimate.value, "low": low, "high": high}
    return {"answers": len(y), "students": resampler.students, **scores}


def scores_by_question(y: Array, logits: Array, student: Array, new: Array) -> dict[str, dict[str, Any]]:
    """Scores on `all` answers and, where there are both, on those to `seen` and to `new` questions."""
    parts = {"all": np.ones_like(new)} | ({"seen": ~new, "new": new} if new.any() and not new.all() else {})
    return {name: scores_with_intervals(y[rows], logits[rows], student[rows]) for name, rows in parts.items()}
