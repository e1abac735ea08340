"""The calibration and ROC plots."""

import numpy as np

from pipeline.compiled import Array
from pipeline.pages.charts import GREY, Plot, Series, plot
from pipeline.report.holdout import RASCH, Holdout

_MOST_BINS, _ROWS_PER_BIN = 12, 100
_ROC_POINTS = 120


def plots(holdout: Holdout, served: str) -> dict[str, Plot | None]:
    def square(title: str, x_label: str, y_label: str, *series: Series) -> Plot:
        diagonal = Series("", (0, 1), (0, 1), style="dashed", colour=GREY)
        return plot([*series, diagonal], x_label, y_label, title=title, size=(480, 380), x_span=(0, 1), y_span=(0, 1))

    (x, y, low, high), rasch = calibration(holdout, served), calibration(holdout, RASCH)
    bins = Series("served", x, y, low, high, "marked"), Series("Rasch baseline", rasch[0], rasch[1])
    ranked = Series("served", *roc(holdout, served)), Series("Rasch baseline", *roc(holdout, RASCH))
    rates = "Share of wrong answers called right", "Share of right answers called right"
    return {
        "calibration": square("Calibration", "Predicted chance of a right answer", "Share that were right", *bins),
        "roc": square("ROC", *rates, *ranked) if np.size(ranked[0].x) else None,
    }


def calibration(holdout: Holdout, model: str) -> Array:
    """For bins of about equal size: the mean predictions, the shares right, and the low and high ends of those."""
    p = holdout.chances(model)
    count = min(max(len(p) // _ROWS_PER_BIN, 2), _MOST_BINS)
    bins = np.searchsorted(np.quantile(p, np.arange(1, count) / count), p)
    return np.transpose([
        (p[rows].mean(), y.mean(), *(holdout.resampler[rows].mean(y).interval or (np.nan, np.nan)))
        for rows in (np.flatnonzero(bins == number) for number in range(count))
        if len(y := holdout.y[rows])
    ])  # fmt: skip


def roc(holdout: Holdout, model: str) -> tuple[Array, Array]:
    """Points from (0, 0) to (1, 1), or none if every answer has the same result."""
    logits = holdout.logits(model)
    wrong, right = (np.sort(logits[holdout.y == label]) for label in (0, 1))
    if not len(wrong) or not len(right):
        return np.empty(0), np.empty(0)
    cuts = np.append(np.inf, np.sort(logits)[np.linspace(len(logits) - 1, 0, _ROC_POINTS).astype(int)])
    return 1 - np.searchsorted(wrong, cuts) / len(wrong), 1 - np.searchsorted(right, cuts) / len(right)
