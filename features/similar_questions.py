"""The student's results and picks on similar questions: those that the same students attempted, and did alike on.

Questions that are attempted together are usually one quiz, so this finds quizzes in a log that does not name them.
"""

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.data.catalog import Catalog
from pipeline.featurize.family import State
from pipeline.featurize.similarity import nearest, over_similar_questions, parts_of, residual_matrix
from pipeline.featurize.view import View

from ._encoding import shifts_by_likeness
from ._picks import Picks, fit_picks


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
    picks = {"picks": fit_picks(source, catalog)} if "option" in view else {}
    return {"found": near.found, "weights": near.weights(), **picks}


def transform(rows: pl.DataFrame, state: State, protocol: str) -> pl.DataFrame:
    view = View(rows)
    expected = rows["_expected"].to_numpy()
    picks = Picks.of(view, state["picks"], expected) if "picks" in state else None
    values = [view.residuals(), view.correct == 1, expected * view.seen, view.seen, *([picks.values] if picks else [])]
    sums = _summed(view, np.column_stack(values).astype(np.float32), state, protocol)
    columns, own = shifts_by_likeness("similar_questions", sums, 1.0), expected[view.wanted]
    for kind, scope in ((1, "close"), (2, "closest")):
        _, _, right, expected_right, count = sums[:, kind, :5].T
        columns[f"{scope}_right"] = (right + 0.5) / (count + 1)
        columns[f"{scope}_easier"] = own - (expected_right + 0.1 * own) / (count + 0.1)
        columns |= picks.habits(scope, sums[:, kind, 5:]) if picks else {}
    return view.frame(columns)


def _summed(view: View, values: Array, state: State, protocol: str) -> Array:
    moment, weights = view.moment if protocol == "forecast" else -view.moment, state["weights"]
    scratch = np.empty((len(weights), values.shape[1]), np.float32)
    sums = np.zeros((len(view.wanted), weights.shape[2], values.shape[1]), np.float32)
    over_similar_questions(
        view.student, moment, view.question, values, view.wanted, state["found"], weights, scratch, sums
    )
    return sums
