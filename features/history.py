"""Where an answer falls in the student's history, and what they had met before it. No results are used."""

from collections.abc import Callable, Collection
from functools import cache, partial

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.featurize.family import Layout
from pipeline.featurize.view import View, at
from pipeline.latent.runs import run_starts
from pipeline.latent.subjects import listed

LABELS = False

_PLURALS = {"question": "questions", "quiz": "quizzes", "group": "groups", "tags": "subject_lists"}


def check(layout: Layout) -> str | None:
    return None if layout.ordered else "history needs a time or order column."


def provides(layout: Layout) -> list[str]:
    return list(_recipes(View(pl.DataFrame()), None, layout.columns, layout.protocol))


def transform(rows: pl.DataFrame, catalog: Catalog, protocol: str, needed: set[str] | None) -> pl.DataFrame:
    view = View(rows)
    recipes = _recipes(view, catalog, rows.columns, protocol)
    return view.frame({name: make() for name, make in recipes.items() if needed is None or name in needed})


def _recipes(
    view: View, catalog: Catalog | None, columns: Collection[str], protocol: str
) -> dict[str, Callable[[], Array]]:
    previous, position = cache(view.previous), cache(view.count_earlier)

    def share(*key: str) -> Array:
        return np.asarray(position(*key) / view.total(np.ones((len(view), 1)), *key)[:, 0])

    def distinct(name: str) -> Array:
        return _count_firsts(view, _firsts(view.codes(name)[0]))

    recipes: dict[str, Callable[[], Array]] = {
        "position": position,
        "position_by_5": lambda: position() // 5,
        "attempt": lambda: position("question"),
        "since_question": lambda: position() - at(position(), previous("question")),
        "same_question": lambda: at(view.question, previous(), -1) == view.question,
        "_previous_question": lambda: at(view.question, previous(), -1),
    }
    # The topics that led here hint at the student's class, and so at how they were taught.
    topic = "tags" if "tags" in columns else "question"
    left = cache(lambda: _last_change(view, topic, previous()))
    recipes |= {
        "_topic": lambda: view.ints(topic),
        "_last_topic": lambda: at(view.ints(topic), left(), -1),
        "_topic_before": lambda: at(view.ints(topic), at(left(), left(), -1), -1),
        "_first_topic": lambda: np.where(
            position() > 0, view.ints(topic)[run_starts(view.student)[view.codes()[0]]], -1
        ),
        "topic_position": lambda: position() - at(position(), left(), -1) - 1,
    }
    for name in _PLURALS.keys() & set(columns):
        recipes[f"{_PLURALS[name]}_so_far"] = partial(distinct, name)
    if "quiz" in columns:
        recipes |= {"quiz_position": lambda: position("quiz"), "quiz_position_by_5": lambda: position("quiz") // 5}
    if "tags" in columns:
        recipes |= {
            "subjects_so_far": lambda: _subjects_so_far(view, catalog),
            "subject_position": lambda: position("tags"),
            "since_subjects": lambda: position() - at(position(), previous("tags")),
            "same_subjects": lambda: at(view.ints("tags"), previous(), -2) == view.ints("tags"),
            "seen_subjects": lambda: previous("tags") >= 0,
            "_previous_tags": lambda: at(view.ints("tags"), previous(), -1),
        }
    if protocol == "completion":
        recipes |= {"position_share": share} | ({"quiz_share": lambda: share("quiz")} if "quiz" in columns else {})
    return dict(sorted(recipes.items()))


def _last_change(view: View, topic: str, previous: Array) -> Array:
    """The position of the student's latest strictly earlier row with another topic, or -1."""
    codes = view.codes(topic)[0]
    starts = run_starts(codes)
    before_run = np.repeat(starts[:-1] - 1, np.diff(starts))
    found = np.where(at(codes, previous, -1) == codes, at(before_run, previous, -1), previous)
    return np.where(at(view.student, found, -1) == view.student, found, -1)


def _firsts(codes: Array) -> Array:
    """Which rows are the first with their code, given that codes count up in order of first appearance."""
    return np.diff(np.maximum.accumulate(codes), prepend=-1) > 0


def _count_firsts(view: View, counts: Array) -> Array:
    return view.earlier(counts[:, None])[:, 0].astype(np.int32)


def _subjects_so_far(view: View, catalog: Catalog | None) -> Array:
    assert catalog is not None
    new_lists = np.flatnonzero(_firsts(view.codes("tags")[0]))
    place, subject = listed(catalog)[view.ints("tags")[new_lists]].tocoo().coords
    row = new_lists[place]
    pairs = View(pl.DataFrame({"student": view.student[row], "subject": subject}))
    return _count_firsts(view, np.bincount(row[_firsts(pairs.codes("subject")[0])], minlength=len(view)))
