"""Measures of an answer, such as its duration, relative to what is usual for the question."""

import numpy as np

from pipeline.features import Array, State, View, at

_SMOOTHING = 3
# How much of the sum each later answer keeps, for each name and scope.
_KEEPS = {("recent", ""): 0.7, ("mean", ""): 1.0, ("subject", "tags"): 0.9, ("question", "question"): 0.6}


def squashed(values: Array) -> Array:
    """Logarithms, so that a walk away from the screen is no outlier. Small numbers and signs are kept."""
    return np.asarray(np.sign(values) * np.log1p(np.abs(np.where(np.isinf(values), np.nan, values))))


def fit_usual(question: Array, values: Array, n_questions: int) -> State:
    """Each question's smoothed mean, the overall mean, and the spread about the former. NaN is not counted."""
    known = ~np.isnan(values)
    question, values = question[known], values[known]
    overall = values.sum() / max(len(values), 1)
    counts = np.bincount(question, minlength=n_questions)
    means = (np.bincount(question, values, n_questions) + _SMOOTHING * overall) / (counts + _SMOOTHING)
    spread = np.sqrt(((values - means[question]) ** 2).sum() / max(len(values), 1))
    return {"means": means.astype(np.float32), "overall": float(overall), "spread": float(spread) or 1.0}


def against_usual(question: Array, values: Array, state: State) -> tuple[Array, Array]:
    """What is usual for each row's question, and how many standard deviations its value lies above that."""
    usual = at(state["means"], question, state["overall"])
    return usual, np.clip((values - usual) / state["spread"], -4, 4)


def histories(view: View, relative: Array, protocol: str, ordered: bool) -> dict[str, Array]:
    """Shrunk means of `relative` over the answers that each wanted row may see: overall, by subject and by question."""
    values, columns = np.column_stack([np.nan_to_num(relative), ~np.isnan(relative)]), {}
    for (name, scope), keep in _KEEPS.items():
        key = (scope,) if scope else ()
        if (scope and scope not in view) or (name == "recent" and not ordered):
            continue
        if protocol == "forecast":
            sums = view.earlier(values, *key, keep=keep)
        elif name == "recent":
            sums = view.earlier(values, keep=keep) + view.later(values, keep=keep)
        else:
            sums = view.total(values, *key)
        columns[name] = sums[view.wanted, 0] / (sums[view.wanted, 1] + 1)
    if ordered:
        columns["last"] = at(relative, view.previous()[view.wanted])
    return columns
