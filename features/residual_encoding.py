"""How far results over a key fall from what the latent model expected, which separates ability from difficulty."""

import polars as pl
from pydantic import Field

from pipeline.features import Keys, Layout, Settings, State, View, fit_sums, in_threads, name_of, read_sums, refuse_keys

from ._encoding import keys_needed, shift


class Params(Settings):
    keys: Keys = Field([["question"], ["student"]])
    """Each is a column, or several as a list or joined by `+`."""
    smoothing: float = Field(3, gt=0)
    """Added to the sum of p(1 - p), to which one answer adds at most 0.25."""
    expected: str = "_expected"
    """The column of probabilities that residuals are taken from. The `ability` family provides this one."""


def reads(params: Params) -> list[str]:
    return [params.expected, *(name for key in params.keys for name in key)]


def check(params: Params, layout: Layout) -> str | None:
    return refuse_keys(params.keys, layout)


def fit(source: pl.DataFrame, params: Params, protocol: str) -> State:
    view = View(source)
    residuals = view.residuals(params.expected)
    tables = in_threads(lambda key: fit_sums(view, key, residuals, protocol), params.keys)
    return dict(zip(map(name_of, params.keys), tables, strict=True))


def transform(rows: pl.DataFrame, state: State, params: Params, protocol: str, needed: set[str] | None) -> pl.DataFrame:
    view = View(rows)
    residuals = view.residuals(params.expected)
    keys = keys_needed(params.keys, needed)
    sums = {name_of(key): read_sums(view, key, residuals, state[name_of(key)], protocol) for key in keys}
    return view.frame({f"residual({name})": shift(total, params.smoothing) for name, total in sums.items()})
