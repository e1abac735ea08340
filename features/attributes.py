"""What the log itself says of a row: student attributes, declared features, and ids as their place in id order."""

import polars as pl
from pydantic import Field

from pipeline.config.params import Settings
from pipeline.featurize.family import State

LABELS = False

_NOT_MEASURES = ("time", "order", "birth")


class Params(Settings):
    ranks: list[str] = Field(["question"])
    """Id columns to give as numbers. Questions with neighbouring ids often share a template."""


def reads(params: Params) -> list[str]:
    return params.ranks


def fit(source: pl.DataFrame, params: Params) -> State:
    return {name: source[name].max() or 0 for name in params.ranks}


def transform(rows: pl.DataFrame, state: State, protocol: str) -> pl.DataFrame:
    left_out = (*_NOT_MEASURES, "confidence") if protocol == "forecast" else _NOT_MEASURES
    given = [name for name, dtype in rows.schema.items() if dtype.is_float() and name not in left_out]
    given += [name for name in ("gender", "premium") if name in rows]
    # An id first met at scoring time has no place among the others.
    ranks = {f"rank({name})": pl.when(pl.col(name) <= last).then(name) for name, last in state.items()}
    return rows.filter("wanted").select("row", *(pl.col(name).alias(f"given({name})") for name in given), **ranks)
