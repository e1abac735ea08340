"""The problem set that a question belongs to, found from the order in which students work. No results are used.

Platforms deal questions from sets that few logs name. A set has its own difficulty, and its own rule for moving on.
"""

import polars as pl
from pydantic import Field

from pipeline.features import MISSING, Catalog, Layout, Settings, State, View, at
from pipeline.latent.sets import find_sets

LABELS = False


class Params(Settings):
    resolution: float = Field(30, gt=0)
    """Higher values give smaller sets."""


def check(layout: Layout) -> str | None:
    return None if layout.ordered else "problem_sets needs a time or order column."


def provides() -> list[str]:
    return ["_set", "_last_set", "same_set", "set_position"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view = View(source)
    before = at(view.question, view.previous(), MISSING)
    return {"sets": find_sets(view.question, before, catalog.size("question"), params.resolution)}


def transform(rows: pl.DataFrame, state: State) -> pl.DataFrame:
    """Questions that are in no set share one."""
    view = View(rows.with_columns(_set=at(state["sets"], rows["question"].to_numpy(), MISSING)))
    own, previous = view.ints("_set"), view.previous()
    same = at(own, previous, MISSING - 1) == own
    columns = {"_set": own, "_last_set": at(own, view.previous_unlike("_set"), MISSING - 1), "same_set": same}
    return view.frame(columns | {"set_position": view.count_earlier("_set")})
