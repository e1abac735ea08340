"""Scores of probabilities against what happened."""

import numpy as np
from scipy.special import expit

from pipeline.compiled import Array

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


def mean_and_error(values: Array, student: Array) -> tuple[float, float]:
    """A mean and its standard error: the larger of treating rows, or students, as independent."""
    gaps = values - values.mean()
    by_student = np.bincount(student, gaps)
    students = len(np.unique(student))
    clustered = by_student @ by_student * students / max(students - 1, 1)
    return float(values.mean()), float(np.sqrt(max(gaps @ gaps, clustered)) / len(values))
