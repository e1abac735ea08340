"""Ratios that several families take from sums."""

import numpy as np

from pipeline.compiled import Array


def shift(sums: Array, smoothing: float) -> Array:
    """Sum of (y - p) over (sum of p(1 - p) + smoothing): a shrunk estimate of how far the logit is off."""
    return np.asarray(sums[..., 0] / (sums[..., 1] + smoothing))


def count_scale(train_rows: int, source_rows: int) -> float:
    """What a count is multiplied by, so that it means the same whatever share of the log it was taken from."""
    return train_rows / max(source_rows, 1)


def shifts_by_likeness(name: str, sums: Array, smoothing: float) -> dict[str, Array]:
    """A shift for each kind of `Neighbours.weights`, from sums that are rows x kinds x (residual, its weight)."""
    columns = {
        f"{name}_{kind}": shift(sums[:, n], smoothing) for n, kind in enumerate(("loosely", "closely", "tightly"))
    }
    return columns | {
        f"{name}_in_results": sums[:, 3, 0] / (sums[:, 4, 1] + smoothing),
        f"{name}_weight": sums[:, 1, 1],
    }
