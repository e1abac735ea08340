"""How quickly the student is working, from the gaps between answers, against what is usual for each question.

A row's time is taken to be known, as it is to the `time` family, so its own gap counts.
"""

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import Array, Catalog, Settings, State, View, at

from ._usual import against_usual, fit_usual, histories, squashed

LABELS = False

_BANDS, _NO_BAND = 3, 9


class Params(Settings):
    break_minutes: float = Field(10, gt=0)
    """A longer gap than this is a break, and says nothing of pace."""


def reads() -> list[str]:
    return ["time"]


def provides() -> list[str]:
    return ["pace", "_pace"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view = View(source)
    return fit_usual(view.question, _gaps(view, params), catalog.size("question"))


def transform(rows: pl.DataFrame, state: State, params: Params, protocol: str) -> pl.DataFrame:
    view = View(rows)
    usual, pace = against_usual(view.question, _gaps(view, params), state)
    band = np.nan_to_num(np.clip(np.rint(1.5 * pace), -_BANDS, _BANDS), nan=_NO_BAND).astype(np.int8)
    past = {f"{name}_pace": values for name, values in histories(view, pace, protocol, ordered=True).items()}
    change = pace[view.wanted] - past["mean_pace"]
    return view.frame({"pace": pace, "_pace": band, "usual_gap": usual, "pace_change": change, **past})


def _gaps(view: View, params: Params) -> Array:
    time = view.floats("time")
    gap = time - at(time, view.previous())
    return squashed(np.where(gap <= 60 * params.break_minutes, gap, np.nan))
