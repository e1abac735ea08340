"""The calendar, the student's age, gaps between answers, and sessions."""

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import Array, Catalog, Layout, Settings, View, at, local_time

from ._encoding import wants

LABELS = False

_DAY = 86_400
_YOUNGEST, _OLDEST = 7, 18


class Params(Settings):
    session_minutes: float = Field(30, gt=0)
    """A longer gap than this starts a new session."""


def reads() -> list[str]:
    return ["time"]


def provides(layout: Layout) -> list[str]:
    names = ["gap", "session", "session_position", "session_elapsed", "elapsed"]
    future = ["next_gap"]
    if "quiz" in layout.columns:
        names, future = [*names, "quiz_gap", "quiz_elapsed"], [*future, "next_quiz_gap", "next_quiz_elapsed"]
    if layout.calendar:
        names += ["_date", "weekday", "hour", "day", "week_of_month"]
    if layout.calendar and "birth" in layout.columns:
        names += ["age_days", "age", "age_group", "no_birth_date", "school_age"]
    return names + future * (layout.protocol == "completion")


def transform(
    rows: pl.DataFrame, params: Params, catalog: Catalog, protocol: str, needed: set[str] | None
) -> pl.DataFrame:
    view = View(rows)
    columns = dict[str, Array | pl.Series]()
    if wants(needed, "gap", "elapsed", "quiz_", "next_"):
        columns |= _gaps(view, protocol)
    if wants(needed, "session"):
        columns |= _sessions(view, params.session_minutes * 60)
    if catalog.calendar:
        dated = _calendar(local_time(catalog)) | (_age() if "birth" in rows else {})
        columns |= rows.select_seq(**{name: each for name, each in dated.items() if wants(needed, name)}).to_dict()
    return view.frame(columns, needed)


def _since_first(view: View, time: Array, *key: str) -> Array:
    return np.asarray(time - time[view.first(*key)])


def _gaps(view: View, protocol: str) -> dict[str, Array]:
    time = view.floats("time")
    columns = {"gap": time - at(time, view.previous()), "elapsed": _since_first(view, time)}
    if "quiz" in view:
        columns |= {
            "quiz_gap": time - at(time, view.previous("quiz")),
            "quiz_elapsed": _since_first(view, time, "quiz"),
        }
    if protocol == "completion":
        columns["next_gap"] = at(time, view.following()) - time
        if "quiz" in view:
            following = view.following("quiz")
            columns |= {
                "next_quiz_gap": at(time, following) - time,
                "next_quiz_elapsed": at(columns["quiz_elapsed"], following),
            }
    return columns


def _sessions(view: View, longest_gap: float) -> dict[str, Array]:
    time = view.floats("time")
    opens = (np.diff(time, prepend=np.nan) > longest_gap) & (np.diff(view.student, prepend=-1) == 0)
    opened = np.cumsum(opens)
    number = _since_first(view, opened).astype(np.int32)
    within = View(view.rows[["student", "step"]].hstack([pl.Series("session", number)]))
    position, elapsed = within.count_earlier("session"), _since_first(within, time, "session")
    return {"session": number, "session_position": position, "session_elapsed": elapsed}


def _calendar(time: pl.Expr) -> dict[str, pl.Expr]:
    days = (time / _DAY).floor().cast(pl.Int32)
    day, weekday = days.cast(pl.Date).dt.day(), ((days + 3) % 7).cast(pl.Int8)
    first_weekday = (weekday - day + 1) % 7
    return {
        "_date": days,
        "weekday": weekday,
        "hour": (time % _DAY // 3600).cast(pl.Int8),
        "day": day,
        "week_of_month": ((day + first_weekday + 6) // 7),
    }


def _age() -> dict[str, pl.Expr]:
    days = (pl.col("time") - pl.col("birth")) / _DAY
    years = (days // 365).cast(pl.Int32)
    age = years.clip(_YOUNGEST, _OLDEST).cast(pl.Int8)
    return {
        "age_days": days,
        "age": age,
        "age_group": ((age - _YOUNGEST) // 3),
        "no_birth_date": pl.col("birth").is_null(),
        "school_age": years.is_between(_YOUNGEST, _OLDEST),
    }
