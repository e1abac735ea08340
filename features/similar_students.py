"""How students like this one did on the question: those who attempted the same questions, and did alike on them."""

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import (
    WEIGHTINGS,
    Catalog,
    Settings,
    State,
    View,
    nearest,
    over_similar_students,
    parts_of,
    residual_matrix,
)

from ._encoding import shifts_by_likeness

PROTOCOLS = ("completion",)


class Params(Settings):
    neighbours: int = Field(128, ge=1, le=1024)
    """Similar students found for each student."""
    budget: int = Field(60_000, ge=1_000)
    """The most pairs of answers looked at for one student."""


def reads() -> list[str]:
    return ["_expected"]


def fit(source: pl.DataFrame, catalog: Catalog) -> State:
    view = View(source)
    by_student = residual_matrix(view, view.student, (catalog.size("student"), catalog.size("question")))
    return {"students": parts_of(by_student), "questions": parts_of(by_student.T.tocsr())}


def transform(rows: pl.DataFrame, state: State, params: Params) -> pl.DataFrame:
    view, others = View(rows), state["students"]
    sizes, n_questions = np.diff(others["starts"]), len(state["questions"]["starts"]) - 1
    owner, count = view.codes()
    own = parts_of(residual_matrix(view, owner, (count, n_questions)))
    ids = np.minimum(np.unique(view.student), len(sizes))
    near = nearest(own, ids, state["questions"], sizes, params.neighbours, params.budget)
    weights = near.weights()
    sums, scratch = (np.zeros((size, weights.shape[2], 2), np.float32) for size in (len(view.wanted), n_questions + 1))
    asked = (owner[view.wanted], np.minimum(view.question[view.wanted], n_questions))
    over_similar_students(
        *asked, near.found, weights, others["starts"], others["members"], others["values"], scratch, sums
    )
    return view.frame(
        shifts_by_likeness("similar_students", dict(zip(WEIGHTINGS, sums.swapaxes(0, 1), strict=False)), 2.0)
    )
