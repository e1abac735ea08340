"""A column of results as shares of full marks, from 0 to 1. Scores keep their distances."""

from typing import Annotated, TypeAlias

import polars as pl
from pydantic import AfterValidator, FiniteFloat

from pipeline.tables.cells import Cells

_FAR_OUT = 3


def _rising(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] >= scale[1]:
        raise ValueError("a scale is the lowest possible score and then the highest")
    return scale


Scale: TypeAlias = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_rising)]


def shares(cells: Cells, column: str, scale: Scale, remedy: str) -> pl.Series:
    scores, (low, high) = cells.scores(column), scale
    cells.refuse(column, ~scores.is_between(low, high), f"is not from {low:g} to {high:g}", remedy)
    return (scores - low) / (high - low)


def find_scale(cells: Cells, column: str, credit: float) -> Scale:
    """0 to 1 or 0 to the full credit, if the scores fit. Otherwise their own range, less any that look like codes."""
    scores = cells.scores(column).drop_nulls().sort()
    if scores.is_between(0, 1).all():
        return 0, 1
    if scores.is_between(0, credit).all():
        return 0, credit
    if scores.is_between(0, 1).sum() >= 0.9 * len(scores):
        return 0, 1
    tail = (len(scores) + 10) // 20
    low, high = scores[tail], scores[-1 - tail]
    usual = scores.filter(scores.is_between(low - _FAR_OUT * (high - low), high + _FAR_OUT * (high - low)))
    usual = usual if high > low else scores
    return (usual[0], usual[-1]) if usual[0] < usual[-1] else (min(usual[0], 0), max(usual[0], 0))
