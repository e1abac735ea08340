"""Ratios that several families take from sums."""

from collections.abc import Mapping

import numpy as np

from pipeline.features import Array, name_of


def shift(sums: Array, smoothing: float) -> Array:
    """Sum of (y - p) over (sum of p(1 - p) + smoothing): a shrunk estimate of how far the logit is off."""
    return np.asarray(sums[..., 0] / (sums[..., 1] + smoothing))


def wants(needed: set[str] | None, *starts: str) -> bool:
    """Whether any column whose name begins in one of these ways is `needed`."""
    return needed is None or any(name.startswith(starts) for name in needed)


def keys_needed(keys: list[list[str]], needed: set[str] | None) -> list[list[str]]:
    """The keys behind the `needed` columns, whose names hold their key in brackets."""
    names = "\n".join(needed or ())
    return [key for key in keys if needed is None or f"({name_of(key)})" in names]


def count_scale(train_rows: int, source_rows: int) -> float:
    """What a count is multiplied by, so that it means the same whatever share of the log it was taken from."""
    return train_rows / max(source_rows, 1)


def shifts_by_likeness(name: str, sums: Mapping[str, Array], smoothing: float) -> dict[str, Array]:
    """A shift for each weighting of the neighbours, from the sums of `View.residuals` under each."""
    columns = {f"{name}_{each}": shift(sums[each], smoothing) for each in ("loosely", "closely", "tightly")}
    (agreeing, _), (_, size), (_, weight) = (sums[each].T for each in ("agreement", "agreement_size", "closely"))
    return columns | {f"{name}_in_results": agreeing / (size + smoothing), f"{name}_weight": weight}
