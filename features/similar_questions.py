"""The student's results and picks on similar questions: those that the same students attempted, and did alike on.

Questions that are attempted together are usually one quiz, so this finds quizzes in a log that does not name them.
With a `text` stage in `needs`, it also looks at the questions that are worded alike, which a new question has too.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import WEIGHTINGS, Array, Catalog, Settings, SimilarQuestions, State, View

from ._effort import Effort
from ._encoding import shift, shifts_by_likeness, wants
from ._picks import Picks, fit_picks

# The weighting of neighbours behind the columns that start with each name.
_SCOPES = {"close": "closely", "closest": "tightly", "kin": "kin"}


class Params(Settings):
    neighbours: int = Field(64, ge=1, le=1024)
    """Similar questions kept for each question."""
    budget: int = Field(60_000, ge=1_000)
    """The most pairs of answers looked at for one question."""
    fewest_students: int = Field(4, ge=1)
    """A question that fewer students answered has no neighbours, and is no neighbour."""


def reads() -> list[str]:
    return ["_expected", "ability", "easiness"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    similar = SimilarQuestions.fit(View(source), catalog, params.neighbours, params.budget, params.fewest_students)
    return {"similar": vars(similar), "picks": fit_picks(source, catalog) if "option" in source else None}


def transform(
    rows: pl.DataFrame, state: State, protocol: str, questions: Mapping[str, Array], needed: set[str] | None
) -> pl.DataFrame:
    view, similar = View(rows), SimilarQuestions(**state["similar"])
    picks = state["picks"] and Picks.of(view, state["picks"], rows["_expected"].to_numpy())
    columns = _results(view, similar, protocol)
    if questions and wants(needed, "alike_"):
        columns |= _on_alike(view, questions, protocol)
    if picks:
        columns |= _choices(view, picks, similar, protocol)
    if wants(needed, "unevenness", "letter_runs"):
        columns |= _unevenness(view, picks, similar, protocol)
    if wants(needed, "steepness"):
        columns["steepness"] = _steepness(view, protocol)
    return view.frame(columns, needed)


def _results(view: View, similar: SimilarQuestions, protocol: str) -> dict[str, Array]:
    """How the student did on the neighbours, and whether those were easier than this question."""
    expected = view.rows["_expected"].to_numpy()
    values = {"residuals": view.residuals(), "right": view.correct == 1, "expected": expected * view.seen}
    sums = similar.sums(view, view.wanted, protocol, WEIGHTINGS, **values, answers=view.seen)
    columns = shifts_by_likeness("similar_questions", {name: each["residuals"] for name, each in sums.items()}, 1.0)
    columns["similar_questions_kin"] = shift(sums["kin"]["residuals"], 1.0)
    own = expected[view.wanted]
    for scope, weighting in _SCOPES.items():
        total = sums[weighting]
        columns[f"{scope}_right"] = (total["right"] + 0.5) / (total["answers"] + 1)
        columns[f"{scope}_easier"] = own - (total["expected"] + 0.1 * own) / (total["answers"] + 0.1)
    return columns


def _on_alike(view: View, questions: Mapping[str, Array], protocol: str) -> dict[str, Array]:
    """How the student did on the questions that look most like this one, and whether those were easier."""
    likeness, easiness = questions["likeness"], view.rows["easiness"].to_numpy()
    closest = (likeness / (likeness.max(axis=1, keepdims=True) + 1e-6)) ** 2
    alike = SimilarQuestions(questions["found"], np.dstack([likeness, closest]), np.arange(len(likeness)))
    values = {"residuals": view.residuals(), "easiness": easiness * view.seen, "answers": view.seen}
    loosely, closely = alike.sums(view, view.wanted, protocol, ["loosely", "closely"], **values).values()
    return {
        "alike_questions": shift(loosely["residuals"], 1.0),
        "alike_questions_closely": shift(closely["residuals"], 1.0),
        "alike_easier": (closely["easiness"] - closely["answers"] * easiness[view.wanted]) / (closely["answers"] + 0.3),
    }


def _choices(view: View, picks: Picks, similar: SimilarQuestions, protocol: str) -> dict[str, Array]:
    """Which options the student favoured on the neighbours, and whether they were trying there."""
    effort, columns = (
        Effort.of(picks, view.rows["_expected"].to_numpy(), view.rows["ability"].to_numpy()),
        dict[str, Array](),
    )
    sums = similar.sums(view, view.wanted, protocol, list(_SCOPES.values()), picks=picks.values, effort=effort.values)
    for scope, weighting in _SCOPES.items():
        columns |= picks.habits(scope, sums[weighting]["picks"]) | effort.columns(scope, sums[weighting]["effort"])
    return columns


def _unevenness(view: View, picks: Picks | None, similar: SimilarQuestions, protocol: str) -> dict[str, Array]:
    """How well this student's answers follow from their answers to close questions."""
    residuals = view.residuals()
    letters, (surprise, variance) = picks.letters if picks else np.empty((len(view), 0)), residuals.T
    kin = similar.sums(view, np.arange(len(view)), protocol, ["kin"], residuals=residuals, letters=letters)["kin"]
    each = [shift(kin["residuals"], 1.0) * surprise, np.einsum("ro,ro->r", kin["letters"], letters), variance]
    followed, same_letter, weight = view.known(np.column_stack(each), protocol)[view.wanted].T
    return {"unevenness": followed / (weight + 5)} | ({"letter_runs": same_letter / (weight + 5)} if picks else {})


def _steepness(view: View, protocol: str) -> Array:
    """The shift in the logit, if easiness matters more or less to this student than to most."""
    easiness = view.rows["easiness"].to_numpy()
    sums = view.known(view.residuals() * np.column_stack([easiness, easiness**2]), protocol)[view.wanted]
    return np.asarray(easiness[view.wanted] * shift(sums, 8))
