"""The student's residuals on questions like this one: those the same students attempted, and did alike on."""

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.config.params import Settings
from pipeline.data.catalog import Catalog
from pipeline.featurize.family import State
from pipeline.featurize.similarity import nearest, over_similar_questions, parts_of, residual_matrix
from pipeline.featurize.view import View

from ._encoding import shift

_KINDS = ("loosely", "closely", "tightly", "in_results")


class Params(Settings):
    neighbours: int = Field(64, ge=1, le=1024)
    """Similar questions kept for each question."""
    budget: int = Field(60_000, ge=1_000)
    """The most pairs of answers looked at for one question."""


def reads() -> list[str]:
    return ["_expected"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view = View(source)
    by_student = residual_matrix(view, view.student, (catalog.size("student"), catalog.size("question")))
    by_question = parts_of(by_student.T.tocsr())
    sizes = np.diff(by_question["starts"])
    near = nearest(by_question, np.arange(len(sizes)), parts_of(by_student), sizes, params.neighbours, params.budget)
    relative = near.cosine / (near.cosine.max(axis=1, keepdims=True) + 1e-6)
    return {
        "found": near.found,
        "weights": np.stack([near.cosine**2, relative**6, relative**24, near.agreement], axis=2),
    }


def transform(rows: pl.DataFrame, state: State, protocol: str) -> pl.DataFrame:
    view = View(rows)
    moment = view.moment if protocol == "forecast" else -view.moment
    sums = np.zeros((len(view.wanted), len(_KINDS), 2), np.float32)
    over_similar_questions(
        view.student, moment, view.question, view.residuals(), view.wanted, state["found"], state["weights"], sums
    )
    shifts = shift(sums, 1.0)
    columns = {f"similar_questions_{kind}": shifts[:, number] for number, kind in enumerate(_KINDS)}
    return view.frame(columns | {"similar_questions_weight": sums[:, 1, 1]})
