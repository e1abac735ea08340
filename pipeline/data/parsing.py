"""From a user's table to typed columns named by role. Training and scoring both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from pipeline.data.results import find_omissions, read_credit
from pipeline.data.roles import CREDIT
from pipeline.data.settings import Reading
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.factors import each_column, factorise
from pipeline.tables.lists import find_separator, list_text, split_list
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE
from pipeline.tables.time_formats import DAY_FIRST, ELAPSED, EXCEL, MONTH_FIRST, is_calendar

# A subject list is coded like any other id, by a label made of its subjects.
JOINER = "\x1f"
_ROUNDED = r"^\d[.,]\d+E\+\d\d$"
_HELPERS = ("correct", "out_of", "clock", "together", "birth")
_VALUES = ("time", "birth", "order", "confidence", "answer_id")
# Where a row was in the table as it was read, if that is being traced.
INPUT = "__input__"
_YEAR = 365.2425 * 86_400


@dataclass
class Table:
    """Typed columns. A column that has `labels` holds positions in them, and a label may be repeated or None.

    `merged` pairs the `INPUT` of each duplicate that was removed with that of the row that was `kept`.
    """

    frame: pl.DataFrame
    labels: dict[str, list[str | None]] = field(default_factory=dict)
    merged: list[pl.DataFrame] = field(default_factory=list)

    def drop(self, rows: pl.Series, notes: Notes, what: str) -> None:
        if rows.any():
            notes.add(what, self.frame[LINE].filter(rows))
            self.frame = self.frame.filter(~rows)

    def positions(self, size: int) -> pl.Series:
        """Where each of `size` input rows is now: null if it was dropped, and for a duplicate the row that was kept."""
        places = np.full(size, -1, np.int64)
        places[self.frame[INPUT].to_numpy()] = np.arange(self.frame.height)
        for pairs in reversed(self.merged):
            places[pairs[INPUT].to_numpy()] = places[pairs["kept"].to_numpy()]
        return pl.Series("position", places).replace(-1, None)


@dataclass
class Parser:
    """Reads the cells of a table's roles.

    Attributes:
        formats: Gathers the formats that times were read in, and what separated subjects.
        whole: Fixes which columns' ids are whole numbers.
        credit: Whether to keep each result's score as the column `CREDIT`.
    """

    reading: Reading
    formats: dict[str, str] = field(default_factory=dict)
    whole: Mapping[str, bool] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    credit: bool = False

    def parse(self, cells: Cells, roles: Mapping[str, str]) -> Table:
        cells, results = self._results(cells, roles)

        def read(role: str) -> tuple[list[str | None] | None, pl.Series]:
            if role in (*_VALUES, *self.reading.features, *self.reading.signals):
                return None, self._values(cells, role, roles)
            return self._labels(cells, role, roles[role])

        first = [role for role in roles if role not in _HELPERS]
        found = dict(zip(first, each_column(read, first, len(cells.frame)), strict=True))
        if "birth" in roles:  # It comes last, to be read in the field order that the times had.
            found["birth"] = read("birth")
        found = {"tags" if role == "subjects" else role: pair for role, pair in found.items()}
        columns = {name: column for name, (_, column) in found.items()} | results
        labels = {name: texts for name, (texts, _) in found.items() if texts is not None}
        columns |= {name: cells.frame[name] for name in (LINE, INPUT) if name in cells.frame.columns}
        return Table(pl.DataFrame(columns), labels)

    def _labels(self, cells: Cells, role: str, header: str) -> tuple[list[str | None], pl.Series]:
        if role == "subjects":
            distinct, index = factorise(list_text(cells.column(header)))
            texts = distinct.to_list()
            separator = self.reading.subject_separator or self.formats.get(role) or find_separator(texts)
            self.formats |= {role: separator} if separator else {}
            return [JOINER.join(split_list(cell, separator)) or None for cell in texts], index
        optional = role in ("option", "key", "gender", "premium", "parent", "text")
        distinct, index = cells.factors(header, whole=self.whole.get(role), optional=optional)
        if role in ("student", "question") and (rounded := distinct.str.contains(_ROUNDED)).any():
            remedy = "Export the file again with the ids as text."
            cells.refuse(header, rounded.gather(index), "is an id that a spreadsheet has rounded", remedy)
        labels: list[str | None] = distinct.to_list()
        if role in ("option", "key"):
            labels = [label.upper() if label and len(label) == 1 else label for label in labels]
        return labels, index

    def _values(self, cells: Cells, role: str, roles: Mapping[str, str]) -> pl.Series:
        header = roles[role]
        match role:
            case "time":
                time = self._time(_with_clock(cells, header, roles["clock"]) if "clock" in roles else cells, header)
                return _bundled(time, cells, roles) if "together" in roles and "student" in roles else time
            case "birth":
                return self._birth(cells, header)
            case "order":
                # Taking 999, 1.000, 1.001 for decimals would scramble a student's history, in a file of any dialect.
                cells.refuse_points(header)
                return cells.numbers(header)
            case "answer_id":
                return _answer_ids(cells, header)
        if cells.column(header).dtype == pl.Duration:
            return cells.times(header)[0].cast(pl.Float32)
        return (cells.numbers(header) if role == "confidence" else cells.scores(header, "is not a number")).cast(
            pl.Float32
        )

    def _results(self, cells: Cells, roles: Mapping[str, str]) -> tuple[Cells, dict[str, pl.Series]]:
        """The table without its codes for no answer, and the columns that hold its results."""
        reading, results, omitted = self.reading, {}, None
        if reading.no_answer and {"correct", "option"} & set(roles):
            cells, omitted = find_omissions(cells, roles, reading.no_answer)
        if "correct" in roles:
            results["correct"], scores = read_credit(cells, roles, reading, self.notes)
            results |= {CREDIT: scores.cast(pl.Float32)} if self.credit else {}
        if omitted is not None and omitted.any():
            wrong = reading.no_answer_as == "wrong"
            self.notes.add("Answers coded as no answer, scored wrong", cells.lines(omitted & wrong))
            results = results or {"correct": pl.Series(dtype=pl.Int8).clear(len(omitted))}
            results = {name: column.set(omitted, 0 if wrong else None) for name, column in results.items()}
        return cells, results

    def _time(self, cells: Cells, header: str) -> pl.Series:
        format = self.formats.get("time", self.reading.time_format)
        seconds, self.formats["time"] = cells.times(header, format, self.reading.timezone)
        if is_calendar(self.formats["time"]):
            far = ~seconds.is_between(-71 * _YEAR, 230 * _YEAR)
            cells.refuse(header, far, "is not a date from 1900 to 2200", "Correct it, or leave the cell empty.")
        return seconds

    def _birth(self, cells: Cells, header: str) -> pl.Series:
        numbers = as_text(cells.column(header)).cast(pl.Float64, strict=False).drop_nulls()
        if len(numbers) and numbers.is_between(1900, 2100).all():
            return (cells.numbers(header) - 1970) * _YEAR
        likely = self.formats.get("time") if self.formats.get("time") in (DAY_FIRST, MONTH_FIRST) else None
        likely = EXCEL if len(numbers) and numbers.is_between(1, 60_000).all() else likely
        format = self.formats.get("birth", self.reading.birth_format or likely)
        seconds, format = cells.times(header, format, setting="birth_format")
        if format == ELAPSED:
            cells.refuse(header, seconds.is_not_null(), "is not a date or year of birth", "Set `birth_format`.")
        else:
            self.formats["birth"] = format
        return seconds


def _with_clock(cells: Cells, date: str, clock: str) -> Cells:
    """Join a column of dates and one of clock times. A workbook pads each with the other's zero."""
    day = as_text(cells.column(date)).str.replace(r" 00:00:00[.0]*$", "")
    hour = as_text(cells.column(clock)).str.replace(r"^1899-12-3\d ", "").fill_null("")
    return replace(cells, frame=cells.frame.with_columns(day + " " + hour))


def _bundled(time: pl.Series, cells: Cells, roles: Mapping[str, str]) -> pl.Series:
    """The answers in a student's bundle all take its earliest time."""
    rows = pl.DataFrame({"time": time, **{role: cells.column(roles[role]) for role in ("student", "together")}})
    earliest = pl.col("time").min().over("student", "together")
    return rows.select(pl.when(pl.col("together").is_null()).then("time").otherwise(earliest)).to_series()


def _answer_ids(cells: Cells, header: str) -> pl.Series:
    """Int64 where that loses nothing, since these are too many to code like other ids."""
    if cells.column(header).dtype.is_integer():
        return cells.column(header).cast(pl.Int64)
    text = _as_integers(as_text(cells.column(header)))
    return text if text.dtype.is_integer() else _as_integers(cells.ids(header))


def _as_integers(text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(text) else text
