"""A question's place in the subject tree, and target encodings summarised over its subjects."""

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import (
    Array,
    Catalog,
    Keys,
    Layout,
    Settings,
    State,
    View,
    at,
    fit_sums,
    is_dated,
    name_of,
    read_sums,
    refuse_keys,
)
from pipeline.latent.subjects import lineage, listed

from ._encoding import keys_needed, wants

_ANCESTOR_LEVELS = (1, 2)


class Params(Settings):
    keys: Keys = Field([["subject"], ["student", "subject"]])
    """Each holds `subject`, and is encoded once for each of the row's subjects."""
    smoothing: float = Field(5, gt=0)
    """How many answers the overall mean counts as."""


def reads(params: Params) -> list[str]:
    return ["tags", *(name for key in params.keys for name in key if name != "subject")]


def check(params: Params, layout: Layout) -> str | None:
    for key in params.keys:
        if "subject" not in key:
            return f"key '{name_of(key)}' must hold `subject`."
        if is_dated(key, layout.protocol):
            return f"key '{name_of(key)}' needs the future here. Use a target_encoding stage, with `tags`."
    return refuse_keys(params.keys, layout)


def fit(source: pl.DataFrame, params: Params, catalog: Catalog, protocol: str) -> State:
    tables = {}
    for key in params.keys:
        others = [name for name in dict.fromkeys(["tags", *key]) if name != "subject"]
        # Pooling equal rows first keeps the table small once each is repeated for each of its subjects.
        pooled = (
            (source.clear() if "student" in key else source)
            .group_by(others)
            .agg(_right=pl.col("correct").cast(pl.Int32).sum(), _count=pl.len())
        )
        exploded, _ = _by_subject(View(pooled.sort(others)), catalog, pooled.columns)
        tables[name_of(key)] = fit_sums(exploded, key, exploded.rows.select("_right", "_count").to_numpy(), protocol)
    return {"mean": source["correct"].mean() or 0.5, "subjects": catalog.size("subject"), "keys": tables}


def transform(
    rows: pl.DataFrame, state: State, params: Params, catalog: Catalog, protocol: str, needed: set[str] | None
) -> pl.DataFrame:
    view, columns = View(rows), dict[str, Array]()
    if wants(needed, "subjects", "depth", "children", "ancestor"):
        tags = view.ints("tags")[view.wanted]
        columns |= {name: by_list[tags] for name, by_list in _shape(catalog, state["subjects"]).items()}
    exploded, row = _by_subject(view, catalog, ["student", "step", "correct", "wanted", *reads(params)])
    values = np.column_stack([exploded.correct == 1, exploded.seen])
    place = np.searchsorted(view.wanted, row[exploded.wanted])
    for key in keys_needed(params.keys, needed):
        sums = read_sums(exploded, key, values, state["keys"][name_of(key)], protocol)
        encoded = (sums[:, 0] + params.smoothing * state["mean"]) / (sums[:, 1] + params.smoothing)
        columns |= {
            f"{how}({name_of(key)})": value for how, value in _summaries(encoded, place, len(view.wanted)).items()
        }
    return view.frame(columns, needed)


def _by_subject(view: View, catalog: Catalog, columns: list[str]) -> tuple[View, Array]:
    """A row for each (row, subject), and the row that each came from."""
    row, subject = listed(catalog)[view.ints("tags")].tocoo().coords
    return View(view.rows[list(dict.fromkeys(columns))][row].with_columns(subject=subject)), row


def _summaries(values: Array, owner: Array, size: int) -> dict[str, Array]:
    """Each owner's summary of its `values`: NaN if it has none."""
    counts = np.bincount(owner, minlength=size).astype(float)
    counts[counts == 0] = np.nan
    total = np.bincount(owner, values, size)
    spread = np.sqrt(np.bincount(owner, (values - (total / counts)[owner]) ** 2, size) / counts)
    low, high = np.full(size, np.nan), np.full(size, np.nan)
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    low[owner[starts]], high[owner[starts]] = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    return {"sum": total, "mean": total / counts, "std": spread, "min": low, "max": high}


def _shape(catalog: Catalog, known_subjects: int) -> dict[str, Array]:
    """Columns for each subject list, and last for no list."""
    lists, ancestors = listed(catalog), lineage(catalog)
    owner, subject = lists.tocoo().coords
    depth = np.diff(ancestors.indptr) - 1
    children = np.bincount(catalog.parents[catalog.parents >= 0], minlength=len(depth))
    depths, branches = (_summaries(values[subject], owner, lists.shape[0]) for values in (depth, children))
    columns = {"subjects": np.diff(lists.indptr), "depth": depths["max"], "depth_sum": depths["sum"]}
    columns |= {"children": branches["max"], "children_sum": branches["sum"]}
    owner, subject = (lists @ ancestors).tocoo().coords
    for level in _ANCESTOR_LEVELS:
        there = (at(depth, subject) == level) & (subject < known_subjects)
        columns[f"ancestor_{level}"] = _summaries(subject[there], owner[there], lists.shape[0])["min"]
    return columns
