"""SVD of the student x question matrix of centred results.

A student's vector is folded in from their visible answers. Factors have no fixed sign or order across fits, so the
columns are reconstructions of the row's cell at several ranks.
"""

import numpy as np
import polars as pl
from pydantic import Field
from scipy.sparse import csr_array

from pipeline.features import Array, Catalog, Settings, State, View, at

from ._factors import right_factors


class Params(Settings):
    components: int = Field(8, ge=1, le=256)
    """The highest rank."""


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view, shape = View(source), (catalog.size("student"), catalog.size("question"))
    overall = (view.correct.sum() + 1) / (len(view) + 2)
    means = (np.bincount(view.question, view.correct, shape[1]) + 5 * overall) / (
        np.bincount(view.question, minlength=shape[1]) + 5
    )
    matrix = csr_array((_centred(view, means), (view.student, view.question)), shape=shape)
    return {"means": means.astype(np.float32), "factors": right_factors(matrix, params.components)}


def transform(rows: pl.DataFrame, state: State, params: Params, protocol: str) -> pl.DataFrame:
    view = View(rows)
    factors = at(state["factors"], view.question, 0)
    own = np.hstack([factors * _centred(view, state["means"])[:, None], factors**2 * view.seen[:, None]])
    projection, coverage = np.hsplit(view.known(own, protocol)[view.wanted], 2)
    cells = np.cumsum(projection / (coverage + 0.1) * factors[view.wanted], axis=1)
    ranks = sorted({1, (params.components + 1) // 2, params.components})
    return view.frame({f"svd_rank_{rank}": cells[:, rank - 1] for rank in ranks})


def _centred(view: View, means: Array) -> Array:
    return np.asarray((view.correct - at(means, view.question, 0.5)) * view.seen, np.float32)
