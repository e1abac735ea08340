"""From a user's table to typed columns named by role. Training and scoring both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from pipeline.data.settings import Reading
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.factors import each_column, factorise
from pipeline.tables.lists import list_text, split_list
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE
from pipeline.tables.time_formats import DAY_FIRST, ELAPSED, EXCEL, MONTH_FIRST

# A subject list is coded like any other id, by a label made of its subjects.
JOINER = "\x1f"
_ROUNDED = r"^\d[.,]\d+E\+\d\d$"
_VALUES = ("correct", "time", "birth", "order", "confidence", "answer_id")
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


@dataclass
class Parser:
    """`formats` gathers the formats that times were read in. `whole` fixes which columns' ids are whole numbers."""

    reading: Reading
    formats: dict[str, str] = field(default_factory=dict)
    whole: Mapping[str, bool] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    def parse(self, cells: Cells, roles: Mapping[str, str]) -> Table:
        def read(role: str) -> tuple[list[str | None] | None, pl.Series]:
            if role in (*_VALUES, *self.reading.features, *self.reading.signals):
                return None, self._values(cells, role, roles)
            return self._labels(cells, role, roles[role])

        first = [role for role in roles if role not in ("birth", "clock")]
        found = dict(zip(first, each_column(read, first, len(cells.frame)), strict=True))
        if "birth" in roles:  # It comes last, to be read in the field order that the times had.
            found["birth"] = read("birth")
        found = {"tags" if role == "subjects" else role: pair for role, pair in found.items()}
        columns = {name: column for name, (_, column) in found.items()}
        labels = {name: texts for name, (texts, _) in found.items() if texts is not None}
        columns |= {name: cells.frame[name] for name in (LINE, INPUT) if name in cells.frame.columns}
        return Table(pl.DataFrame(columns), labels)

    def _labels(self, cells: Cells, role: str, header: str) -> tuple[list[str | None], pl.Series]:
        if role == "subjects":
            distinct, index = factorise(list_text(cells.column(header)))
            return [JOINER.join(split_list(cell)) or None for cell in distinct], index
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
            case "correct":
                return self._correct(cells, header)
            case "time":
                return self._time(_with_clock(cells, header, roles["clock"]) if "clock" in roles else cells, header)
            case "birth":
                return self._birth(cells, header)
            case "order":
                return _order(cells, header)
            case "answer_id":
                return _answer_ids(cells, header)
        return cells.scores(header).cast(pl.Float32) if role != "confidence" else cells.numbers(header).cast(pl.Float32)

    def _correct(self, cells: Cells, header: str) -> pl.Series:
        scores, mark = cells.scores(header), self.reading.pass_mark
        if mark is None and (other := (scores != 0) & (scores != 1)).any():
            remedy = "Set `pass_mark` to the lowest score that counts as correct."
            cells.refuse(header, (scores < 0) | (scores > 1), "is not a result from 0 to 1", remedy)
            self.notes.add("Partial credit counted as wrong (see `pass_mark`)", cells.lines(other))
        return (scores >= (1 if mark is None else mark)).cast(pl.Int8)

    def _time(self, cells: Cells, header: str) -> pl.Series:
        format = self.formats.get("time", self.reading.time_format)
        seconds, self.formats["time"] = cells.times(header, format, self.reading.timezone)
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
    return Cells(cells.frame.with_columns(day + " " + hour), cells.source, cells.decimal)


def _order(cells: Cells, header: str) -> pl.Series:
    """Taking 999, 1.000, 1.001 for decimals would scramble a student's history."""
    text = cells.column(header)
    if text.dtype == pl.String and not cells.decimal and text.str.contains(r"^\d{1,3}(\.\d{3})*$").all():
        grouped = text.str.contains(".", literal=True)
        cells.refuse(header, grouped, "could hold a decimal point or thousands", 'Set `decimal` to "." or ",".')
    return cells.numbers(header)


def _answer_ids(cells: Cells, header: str) -> pl.Series:
    """Int64 where that loses nothing, since these are too many to code like other ids."""
    if cells.column(header).dtype.is_integer():
        return cells.column(header).cast(pl.Int64)
    text = _as_integers(as_text(cells.column(header)))
    return text if text.dtype.is_integer() else _as_integers(cells.ids(header))


def _as_integers(text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(text) else text
