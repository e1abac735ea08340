"""Recent results, overall and on the same subjects and question; forgetting; and keys for transitions."""

from collections.abc import Collection

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import Array, Layout, Settings, View, at

from ._encoding import shift, wants

_KEEPS = {"": (0.5, 0.8, 0.95, 1.0), "tags": (0.5, 0.8, 1.0), "question": (0.6, 1.0), "quiz": (0.8, 1.0)}
_OTHER_KEEPS = (0.7, 1.0)
_PATTERN_LENGTH = 4
_PATTERNS = ("last_result", "pattern")
_RECENT = ("last_surprise", "last_typical", "time_since", "surprise_", "lead_", "right", "wrongs")


class Params(Settings):
    scopes: list[str] = Field([], max_length=16)
    """More keys to follow results within, such as a template, or `_set` from `problem_sets`."""


def reads(params: Params) -> list[str]:
    return ["_expected", "_typical", *params.scopes]


def check(layout: Layout) -> str | None:
    return None if layout.ordered else "recency needs a time or order column."


def provides(params: Params, layout: Layout) -> list[str]:
    scopes = _scopes(params, layout.columns)
    return [f"{_label(scope)}{name}" for scope in scopes for name in _PATTERNS]


def transform(rows: pl.DataFrame, params: Params, needed: set[str] | None) -> pl.DataFrame:
    view, columns = View(rows), dict[str, Array]()
    for scope in _scopes(params, rows.columns):
        key = (scope,) if scope else ()
        found = _patterns(view, key) if wants(needed, *(_label(scope) + start for start in _PATTERNS)) else {}
        if wants(needed, *(_label(scope) + start for start in _RECENT)):
            found |= _recent(view, key, _KEEPS.get(scope, _OTHER_KEEPS))
        columns |= {f"{_label(scope)}{name}": values for name, values in found.items()}
    return view.frame(columns, needed)


def _scopes(params: Params, columns: Collection[str]) -> list[str]:
    return list(dict.fromkeys([*(scope for scope in _KEEPS if not scope or scope in columns), *params.scopes]))


def _label(scope: str) -> str:
    return {"": "", "tags": "subject_"}.get(scope, f"{scope.lstrip('_')}_")


def _patterns(view: View, key: tuple[str, ...]) -> dict[str, Array]:
    """The last result, and the last few as one number whose order is that of recent success."""
    previous = view.previous(*key)
    position, pattern = previous, np.zeros(len(view), np.int32)
    for _ in range(_PATTERN_LENGTH):
        result = at(view.correct, position, -1)
        pattern = pattern * 3 + np.where(result < 0, 1, 2 * result)
        position = at(previous, position, -1)
    return {"last_result": at(view.correct, previous, -1), "pattern": pattern}


def _recent(view: View, key: tuple[str, ...], keeps: tuple[float, ...]) -> dict[str, Array]:
    previous, time = view.previous(*key)[view.wanted], view.floats("time")
    values = np.column_stack([view.residuals(), view.residuals("_typical"), view.correct == 1, view.seen])
    columns = {"last_surprise": at(values[:, 0], previous), "last_typical": at(view.floats("_typical"), previous)}
    if key and "time" in view:
        columns["time_since"] = time[view.wanted] - at(time, previous)
    for keep in keeps:
        sums = view.earlier(values, *key, keep=keep)[view.wanted]
        columns |= {f"surprise_{keep}": shift(sums[:, :2], 0.5), f"lead_{keep}": shift(sums[:, 2:4], 0.5)}
        columns[f"right_{keep}"] = (sums[:, 4] + 0.3) / (sums[:, 5] + 0.5)
    return columns | {"rights": sums[:, 4], "wrongs": sums[:, 5] - sums[:, 4]}
