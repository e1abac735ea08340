"""History from the signals: the times, hints and attempts of a student's other answers, against the question's usual.

A row's own signals are known only after it is answered, so they reach none of its columns.
"""

import numpy as np
import polars as pl

from pipeline.features import Array, Catalog, Layout, State, View, at

from ._usual import against_usual, fit_usual, histories, squashed


def check(layout: Layout) -> str | None:
    return None if layout.signals else "signals needs columns under `data.signals`, such as a response time."


def fit(source: pl.DataFrame, catalog: Catalog) -> State:
    view, size = View(source), catalog.size("question")
    return {name: fit_usual(view.question, squashed(view.floats(name)), size) for name in catalog.signals}


def transform(rows: pl.DataFrame, state: State, protocol: str, needed: set[str] | None) -> pl.DataFrame:
    view, columns = View(rows), dict[str, Array]()
    for signal, fitted in state.items():
        if needed is None or any(name.endswith(f"({signal})") for name in needed):
            columns |= {f"{how}({signal})": each for how, each in _columns(view, signal, fitted, protocol).items()}
    return view.frame(columns, needed)


def _columns(view: View, signal: str, fitted: State, protocol: str) -> dict[str, Array]:
    values, ordered = squashed(view.floats(signal)), "time" in view or "order" in view
    usual, relative = against_usual(view.question, values, fitted)
    columns = {"usual": usual, **histories(view, relative, protocol, ordered)}
    if ordered:
        columns["last_value"] = at(values, view.previous())
        # How readily a right answer came says how firmly it is known.
        when_right = np.where(view.correct == 1, relative, np.nan)
        columns["last_right_here"] = at(when_right, view.previous("question"))
    return columns
