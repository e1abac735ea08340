"""What the log itself says of a row: student attributes, declared features, and ids as their place in id order."""

import polars as pl
from pydantic import Field

from pipeline.features import Availability, Catalog, Settings, State, View, place_among

LABELS = False

_NOT_MEASURES = ("time", "order", "birth")


class Params(Settings):
    ranks: list[str] = Field(["question"])
    """Id columns to give as numbers. Questions with neighbouring ids often share a template."""


def reads(params: Params) -> list[str]:
    return params.ranks


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    return {
        name: catalog.size(name) or int(source[name].fill_null(0).to_numpy().max(initial=0)) + 1
        for name in params.ranks
    }


def transform(
    rows: pl.DataFrame, state: State, catalog: Catalog, protocol: str, needed: set[str] | None
) -> pl.DataFrame:
    left_out = (*_NOT_MEASURES, *Availability(protocol, catalog.signals).unknown)
    given = [name for name, dtype in rows.schema.items() if dtype.is_float() and name not in left_out]
    given += [name for name in ("gender", "premium") if name in rows]
    columns = {f"given({name})": rows[name] for name in given}
    columns |= {f"rank({name})": _rank(rows[name], known, catalog) for name, known in state.items()}
    return View(rows).frame(columns, needed)


def _rank(codes: pl.Series, known: int, catalog: Catalog) -> pl.Series:
    """An id first met at scoring time takes the place that it would have had, or none if it is not the log's own."""
    if not (codes.to_numpy() >= known).any():
        return codes
    ids = catalog.ids.get(codes.name, pl.Series(dtype=pl.String))
    old = ids.head(known)
    places = {code: place_among(old, new) for code, new in enumerate(ids.slice(known), known)}
    return codes.zip_with(codes < known, codes.replace_strict(places, default=None, return_dtype=codes.dtype))
