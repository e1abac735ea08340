"""The points of the calibration and ROC plots."""

from dataclasses import dataclass

import numpy as np

from pipeline.report.holdout import Holdout

_MOST_BINS, _ROWS_PER_BIN = 12, 100
_ROC_POINTS = 120


@dataclass(frozen=True)
class Point:
    """`interval` is that of `y`."""

    x: float
    y: float
    interval: tuple[float, float] | None = None


def calibration(holdout: Holdout, model: str) -> list[Point]:
    """The share right against the mean prediction, in bins of about equal size."""
    p = holdout.chances(model)
    count = min(max(len(p) // _ROWS_PER_BIN, 2), _MOST_BINS)
    bins = np.searchsorted(np.quantile(p, np.arange(1, count) / count), p)
    return [
        Point(float(p[rows].mean()), float(y.mean()), holdout.resampler[rows].mean(y).interval)
        for rows in (np.flatnonzero(bins == number) for number in range(count))
        if len(y := holdout.y[rows])
    ]


def roc(holdout: Holdout, model: str) -> list[Point]:
    """Points from (0, 0) to (1, 1), or none if every answer has the same result."""
    logits = holdout.logits(model)
    wrong, right = (np.sort(logits[holdout.y == label]) for label in (0, 1))
    if not len(wrong) or not len(right):
        return []
    cuts = np.sort(logits)[np.linspace(len(logits) - 1, 0, _ROC_POINTS).astype(int)]
    rates = (1 - np.searchsorted(scores, cuts) / len(scores) for scores in (wrong, right))
    return [Point(0, 0), *(Point(float(x), float(y)) for x, y in zip(*rates, strict=True))]
