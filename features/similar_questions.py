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

from ._effort import Effort
from ._encoding import shift, shifts_by_likeness
from ._picks import Picks, fit_picks

# Which kind of weight each scope sums with.
_SCOPES = {"close": 1, "closest": 2, "kin": 5}


class Params(Settings):
    neighbours: int = Field(64, ge=1, le=1024)
    """Similar questions kept for each question."""
    budget: int = Field(60_000, ge=1_000)
    """The most pairs of answers looked at for one question."""


def reads() -> list[str]:
    return ["_expected", "ability", "easiness"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view = View(source)
    by_student = residual_matrix(view, view.student, (catalog.size("student"), catalog.size("question")))
    by_question = parts_of(by_student.T.tocsr())
    sizes = np.diff(by_question["starts"])
    near = nearest(by_question, np.arange(len(sizes)), parts_of(by_student), sizes, params.neighbours, params.budget)
    picks = {"picks": fit_picks(source, catalog)} if "option" in view else {}
    kin = near.kinship() ** 2
    return {"found": near.found, "weights": np.dstack([near.weights(), kin * kin**2]), **picks}


def transform(rows: pl.DataFrame, state: State, protocol: str) -> pl.DataFrame:
    view = View(rows)
    expected, residuals = rows["_expected"].to_numpy(), view.residuals()
    sums = _summed(view, [residuals, view.correct == 1, expected * view.seen, view.seen], state, protocol, view.wanted)
    columns, own = shifts_by_likeness("similar_questions", sums, 1.0), expected[view.wanted]
    columns["similar_questions_kin"] = shift(sums[:, _SCOPES["kin"]], 1.0)
    for scope, kind in _SCOPES.items():
        _, _, right, expected_right, count = sums[:, kind].T
        columns[f"{scope}_right"] = (right + 0.5) / (count + 1)
        columns[f"{scope}_easier"] = own - (expected_right + 0.1 * own) / (count + 0.1)
    if "picks" not in state:
        return view.frame(columns | _unevenness(view, residuals, None, state, protocol))
    picks = Picks.of(view, state["picks"], expected)
    effort, width = Effort.of(picks, expected, rows["ability"].to_numpy()), picks.values.shape[1]
    sums = _summed(view, [picks.values, effort.values], state, protocol, view.wanted, list(_SCOPES.values()))
    for kind, scope in enumerate(_SCOPES):
        columns |= picks.habits(scope, sums[:, kind, :width]) | effort.columns(scope, sums[:, kind, width:])
    return view.frame(columns | _unevenness(view, residuals, picks, state, protocol))


def _unevenness(view: View, residuals: Array, picks: Picks | None, state: State, protocol: str) -> dict[str, Array]:
    """How well this student's answers follow from their answers to close questions, and from a question's easiness."""
    values = np.hstack([residuals, picks.values[:, :-4]]) if picks else residuals
    close = _summed(view, [values], state, protocol, np.arange(len(view)), [_SCOPES["kin"]])[:, 0]
    easiness = view.rows["easiness"].to_numpy()
    each = [shift(close, 1.0) * values[:, 0], (close[:, 2:] * values[:, 2:]).sum(axis=1), easiness * values[:, 0]]
    sums = view.known(np.column_stack([*each, values[:, 1], easiness**2 * values[:, 1]]), protocol)[view.wanted]
    columns = {
        "unevenness": sums[:, 0] / (sums[:, 3] + 5),
        "steepness": easiness[view.wanted] * sums[:, 2] / (sums[:, 4] + 8),
    }
    return columns | ({"letter_runs": sums[:, 1] / (sums[:, 3] + 5)} if picks else {})


def _summed(
    view: View, parts: list[Array], state: State, protocol: str, rows: Array, kinds: list[int] | None = None
) -> Array:
    """`rows` x kinds of weight x the columns of `parts`."""
    values, moment = np.column_stack(parts).astype(np.float32), view.moment if protocol == "forecast" else -view.moment
    chosen = np.arange(state["weights"].shape[2]) if kinds is None else np.array(kinds)
    scratch = np.empty((len(state["found"]), values.shape[1]), np.float32)
    sums = np.zeros((len(rows), len(chosen), values.shape[1]), np.float32)
    over_similar_questions(
        view.student, moment, view.question, values, rows, state["found"], state["weights"], chosen, scratch, sums
    )
    return sums
