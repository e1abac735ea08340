"""What `init` does with the columns that have no role: safe ones become keys or signals, and the rest are listed."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from pipeline.data.giveaways import describes_owner, gives_away, scope_of
from pipeline.data.settings import is_free_name
from pipeline.errors import UserError
from pipeline.tables.cells import Cells, as_text

_MOST = 8
_ID = (
    r"(ids?|code|key|uuid|school|teacher|district|campus|cohort|course|section|template|unit|part|type|lesson|module"
    r"|original)$"
)
_EFFORT = r"\b(time|duration|ms|secs?|seconds|latency|rt|elapsed|hints?|attempts?|tries|retries|clicks)\b"
# Names of what may be worked out from later answers.
_SUMMARY = (
    r"\b(next|final|total|avg|ave|average|mean|overall|predicted|future|cum|cumulative|post|rate|end|stamp|fold)\b"
)
_OUTCOME = r"\b(result|outcome|grade|status|pass|passed|level|exit|mastery|score)\b"
_WORDING = ("text", "body", "question", "wording", "content", "problem")


@dataclass(frozen=True)
class Spare:
    """`rows` holds the parsed roles of a sample in each student's order, and `cells` the same rows' other columns."""

    rows: pl.DataFrame
    cells: Cells
    names: Sequence[str]

    def text(self) -> str | None:
        """A column with a vague name that holds the question's wording."""
        for name in (name for name in self.names if _words(name) in _WORDING):
            column = as_text(self.cells.frame[name])
            if (column.str.contains(r"\S \S").mean() or 0) > 0.5 and scope_of(self.rows, column) == "question":  # type: ignore[operator]
                return name
        return None

    def keys(self) -> dict[str, str]:
        """Ids that are constant within a question, student or quiz, and group them in a new way."""
        found: dict[str, str] = {}
        groupings = [self.rows[name] for name in ("question", "student", "quiz", "group", "tags") if name in self.rows]
        for name in self._usable():
            column = as_text(self.cells.frame[name])
            scope = scope_of(self.rows, column) if is_id(self.cells, name, "question") else None
            new = scope and not any(_same_grouping(column, other) for other in groupings)
            if scope and new and is_id(self.cells, name, scope) and describes_owner(self.rows, column):
                found[name] = scope
                groupings.append(column)
        return dict(list(found.items())[:_MOST])

    def signals(self, forecast: bool) -> list[str]:
        """Numbers about one answer. Under completion later answers are seen too, so only known kinds are taken."""
        known = [name for name in self._usable() if re.search(_EFFORT, _words(name))]
        others = [name for name in self._usable() if name not in known and forecast and "correct" in self.rows]
        return [name for name in (*known, *others) if self._is_signal(name, known)][:_MOST]

    def about_students(self) -> list[str]:
        """Numbers that are constant within a student, which may sum up answers that are still to come."""
        numbers = {name: values for name in self.names if (values := numbers_in(self.cells, name)) is not None}
        return [
            name
            for name, values in numbers.items()
            if values.n_unique() > 1 and not _named_id(name) and scope_of(self.rows, values) == "student"
        ]

    def unreadable(self) -> list[str]:
        """Columns named like a signal that hold numbers with something else, such as a unit."""
        named = (name for name in self._usable() if re.search(_EFFORT, _words(name)))
        texts = {name: as_text(self.cells.frame[name]) for name in named if numbers_in(self.cells, name) is None}
        return [name for name, text in texts.items() if text.str.contains(r"^[\d.,]+ ?[a-z]*$").any()]

    def _usable(self) -> list[str]:
        single = (name for name in self.names if f"{name} (2)" not in self.cells.frame)
        return [name for name in single if can_declare(name) and not self.cells.frame[name].dtype.is_nested()]

    def _is_signal(self, name: str, known: Collection[str]) -> bool:
        values = numbers_in(self.cells, name)
        if values is None or _named_id(name) or re.search(_SUMMARY, _words(name)) or scope_of(self.rows, values):
            return False
        rows = self.rows.with_columns(value=values)
        sitting = ["student", "quiz"] if "quiz" in rows else ["student"]
        steps = rows.select(pl.col("value").diff().over(sitting)).to_series().drop_nulls()
        if not (steps.gt(0).any() and steps.lt(0).any()):
            return False  # A total, a counter or a clock.
        if name in known:
            return True
        lagged = rows.with_columns(pl.col("value").shift().over("student")).drop_nulls("correct")
        return not gives_away(lagged, lagged["value"])


def can_declare(name: str) -> bool:
    """Whether a header can be written as it is among a stage's keys."""
    return (
        is_free_name(name)
        and bool(re.fullmatch(r"[^\W\d_][\w ()-]*", name))
        and not re.search(r"^column \d| \(\d+\)$", name)
    )


def is_id(cells: Cells, name: str, scope: str) -> bool:
    """Any word will do for a question. For a student or a quiz it might be a grade, so the header must name an id."""
    if _named_id(name):
        return scope == "question" or not re.search(f"{_SUMMARY}|{_OUTCOME}", _words(name))
    longest = as_text(cells.frame[name]).str.len_chars().max()
    return scope == "question" and isinstance(longest, int) and longest <= 80 and numbers_in(cells, name) is None


def numbers_in(cells: Cells, name: str) -> pl.Series | None:
    """The column if it holds numbers. One whose decimal mark is unclear still does, and is asked about when used."""
    if not cells.frame[name].dtype.is_temporal():
        for decimal in (cells.decimal,) if cells.decimal else (".", ","):
            with suppress(UserError):
                return replace(cells, decimal=decimal).scores(name)
    return None


def _named_id(name: str) -> bool:
    return bool(re.search(rf"\b{_ID}|^(problem|school|teacher|unit|course) name$", _words(name)))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def _same_grouping(one: pl.Series, other: pl.Series) -> bool:
    return one.n_unique() == other.n_unique() == pl.DataFrame({"one": one, "other": other}).n_unique()
