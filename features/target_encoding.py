"""Smoothed shares of right answers and of each option, and counts, over any combination of columns."""

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import (
    Array,
    Catalog,
    FoldEncoder,
    Keys,
    Layout,
    Settings,
    State,
    Target,
    View,
    fit_sums,
    in_threads,
    name_of,
    read_sums,
    refuse_keys,
)

from ._encoding import count_scale, keys_needed


class Params(Settings):
    keys: Keys = Field([["question"], ["student"]])
    """Each is a column, or several as a list or joined by `+`."""
    smoothing: float = Field(5, gt=0)
    """How many answers the overall mean counts as."""
    options: bool = False
    """Also encode the share of each option."""
    counts: bool = True
    """Also give the number of answers behind each encoding."""


def reads(params: Params) -> list[str]:
    return [name for key in params.keys for name in key] + ["option"] * params.options


def check(params: Params, layout: Layout) -> str | None:
    return refuse_keys(params.keys, layout)


def fit(source: pl.DataFrame, params: Params, catalog: Catalog, protocol: str, train_rows: int) -> State:
    view = View(source)
    values = _indicators(view, params, catalog)
    tables = in_threads(lambda key: fit_sums(view, key, values, protocol), params.keys)
    totals = np.array([np.count_nonzero(column) for column in values.T])
    return {
        "totals": totals,
        "scale": count_scale(train_rows, len(view)),
        "keys": dict(zip(map(name_of, params.keys), tables, strict=True)),
    }


def transform(
    rows: pl.DataFrame, state: State, params: Params, catalog: Catalog, protocol: str, needed: set[str] | None
) -> pl.DataFrame:
    view, columns = View(rows), dict[str, Array]()
    values = _indicators(view, params, catalog)
    for key in keys_needed(params.keys, needed):
        sums = read_sums(view, key, values, state["keys"][name_of(key)], protocol)
        right, options = (
            _smoothed(sums[:, part], state["totals"][part], params) for part in (slice(2), slice(2, None))
        )
        # Under forecast a student's earlier answers are all visible in every fit, so their count needs no scaling.
        scale = 1.0 if protocol == "forecast" and "student" in key else state["scale"]
        columns |= _named(key, right[:, 1], (sums[:, 0] + sums[:, 1]) * scale, options, params)
    return view.frame(columns, needed)


def crossfit(rows: pl.DataFrame, blocks: Array, params: Params, catalog: Catalog, train_rows: int) -> pl.DataFrame:
    view = View(rows)
    targets = [Target(view.correct, 2, first=1)]
    if params.options:
        targets.append(Target(view.ints("option").astype(np.int8), catalog.size("option"), first=0))
    encoder = FoldEncoder(view.bits("student"), blocks, rows["wanted"].to_numpy(), targets, params.smoothing)
    priors = [_shares(totals) for totals in encoder.others]
    scale = np.array([count_scale(train_rows, count) for count in encoder.others[0].sum(axis=1) if params.counts])

    def encode(key: list[str]) -> dict[str, Array]:
        right, *options = encoder.encode([view.bits(name) for name in key], "student" in key, priors, scale)
        return _named(key, right[0], right[1], options[0][:-1].T if options else right[:0].T, params)

    return view.frame({name: column for columns in in_threads(encode, params.keys) for name, column in columns.items()})


def _indicators(view: View, params: Params, catalog: Catalog) -> Array:
    """Wrong, right, then each option. A hidden answer is all zeros."""
    options = view.ints("option") if params.options else view.correct
    flags = [
        view.correct == 0,
        view.correct == 1,
        *(options == k for k in range(catalog.size("option") * params.options)),
    ]
    return np.stack(flags, axis=1)


def _shares(totals: Array) -> Array:
    return np.asarray((totals + 1e-9) / (totals + 1e-9).sum(axis=-1, keepdims=True))


def _smoothed(sums: Array, totals: Array, params: Params) -> Array:
    counts = sums @ np.ones(sums.shape[1], sums.dtype)
    return np.asarray((sums + params.smoothing * _shares(totals)) / (counts[:, None] + params.smoothing))


def _named(key: list[str], right: Array, count: Array, options: Array, params: Params) -> dict[str, Array]:
    name = name_of(key)
    return {f"right({name})": right, f"chose({name})": options} | ({f"count({name})": count} if params.counts else {})
