"""How the rest of the student's class did: on this question, quiz and subject list, and overall."""

import polars as pl

from pipeline.features import Layout, State, View, fit_sums, name_of, read_sums, refuse_keys

from ._encoding import shift


def reads() -> list[str]:
    return ["group", "_expected"]


def check(layout: Layout) -> str | None:
    return refuse_keys([["group"]], layout)


def _keys(view: View) -> list[list[str]]:
    return [["group"], *(["group", name] for name in ("question", "quiz", "tags") if name in view)]


def fit(source: pl.DataFrame, protocol: str) -> State:
    view = View(source)
    residuals = view.residuals()
    return {name_of(key): fit_sums(view, key, residuals, protocol, others=True) for key in _keys(view)}


def transform(rows: pl.DataFrame, state: State, protocol: str) -> pl.DataFrame:
    view, columns = View(rows), {}
    residuals = view.residuals()
    for key in _keys(view):
        sums = read_sums(view, key, residuals, state[name_of(key)], protocol)
        columns[f"classmates({name_of(key)})"] = shift(sums, 2)
    return view.frame(columns)
