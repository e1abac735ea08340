"""Where an answer falls in the student's history, and what they had met before it. No results are used."""

from collections.abc import Callable, Collection
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from pipeline.features import MISSING, Array, Catalog, Layout, View, at
from pipeline.latent.subjects import listed

LABELS = False
_PLURALS = {"question": "questions", "quiz": "quizzes", "group": "groups", "tags": "subject_lists"}


def check(layout: Layout) -> str | None:
    return None if layout.ordered else "history needs a time or order column."


def provides(layout: Layout) -> list[str]:
    return list(_columns(layout.columns, layout.protocol))


def transform(rows: pl.DataFrame, catalog: Catalog, protocol: str, needed: set[str] | None) -> pl.DataFrame:
    past, columns = _Past(View(rows), catalog), _columns(rows.columns, protocol)
    return past.view.frame({name: make(past) for name, make in columns.items() if needed is None or name in needed})


class _Past:
    """Look-ups into each row's earlier answers. `previous` gives a row number, and `position` a count."""

    def __init__(self, view: View, catalog: Catalog) -> None:
        self.view, self.catalog = view, catalog
        self.previous, self.position = cache(view.previous), cache(view.count_earlier)
        self.topic = "tags" if "tags" in view else "question"

    def value(self, name: str, rows: Array) -> Array:
        return at(self.view.ints(name), rows, MISSING)

    def same(self, name: str) -> Array:
        return np.asarray((self.previous() != MISSING) & (self.value(name, self.previous()) == self.view.ints(name)))

    def since(self, name: str) -> Array:
        return np.asarray(self.position() - at(self.position(), self.previous(name)))

    def share(self, *key: str) -> Array:
        return np.asarray(self.position(*key) / self.view.total(np.ones((len(self.view), 1)), *key).ravel())

    def distinct(self, name: str) -> Array:
        return self._so_far(_is_first(self.view, name))

    def distinct_subjects(self) -> Array:
        new_lists = np.flatnonzero(_is_first(self.view, "tags"))
        place, subject = listed(self.catalog)[self.view.ints("tags")[new_lists]].tocoo().coords
        row = new_lists[place]
        pairs = View(pl.DataFrame({"student": self.view.student[row], "subject": subject}))
        return self._so_far(np.bincount(row[_is_first(pairs, "subject")], minlength=len(self.view)))

    def _so_far(self, counts: Array) -> Array:
        return self.view.earlier(np.column_stack([counts])).ravel().astype(np.int32)

    @cached_property
    def other_topic(self) -> Array:
        """The student's latest strictly earlier row with another topic."""
        return self.view.previous_unlike(self.topic)


def _is_first(view: View, name: str) -> Array:
    return np.asarray(view.first(name) == np.arange(len(view)))


def _columns(available: Collection[str], protocol: str) -> dict[str, Callable[[_Past], Array]]:
    """How to make each column that a log with the `available` ones allows."""
    columns: dict[str, Callable[[_Past], Array]] = {
        "position": lambda past: past.position(),
        "position_by_5": lambda past: past.position() // 5,
        "attempt": lambda past: past.position("question"),
        "since_question": lambda past: past.since("question"),
        "same_question": lambda past: past.same("question"),
        "_previous_question": lambda past: past.value("question", past.previous()),
        # The topics that led here hint at the student's class, and so at how they were taught.
        "_topic": lambda past: past.view.ints(past.topic),
        "_last_topic": lambda past: past.value(past.topic, past.other_topic),
        "_topic_before": lambda past: past.value(past.topic, at(past.other_topic, past.other_topic, MISSING)),
        "_first_topic": lambda past: np.where(past.position() > 0, past.value(past.topic, past.view.first()), MISSING),
        "topic_position": lambda past: past.position() - at(past.position() + 1, past.other_topic, 0),
    }
    for name in _PLURALS.keys() & set(available):
        columns[f"{_PLURALS[name]}_so_far"] = partial(_Past.distinct, name=name)
    if "quiz" in available:
        columns["quiz_position"] = lambda past: past.position("quiz")
        columns["quiz_position_by_5"] = lambda past: past.position("quiz") // 5
    if "tags" in available:
        columns |= {
            "subjects_so_far": _Past.distinct_subjects,
            "subject_position": lambda past: past.position("tags"),
            "since_subjects": lambda past: past.since("tags"),
            "same_subjects": lambda past: past.same("tags"),
            "seen_subjects": lambda past: past.previous("tags") != MISSING,
            "_previous_tags": lambda past: past.value("tags", past.previous()),
        }
    if protocol == "completion":
        columns["position_share"] = _Past.share
    if protocol == "completion" and "quiz" in available:
        columns["quiz_share"] = lambda past: past.share("quiz")
    return dict(sorted(columns.items()))
