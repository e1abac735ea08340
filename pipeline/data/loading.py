"""Reading each of the user's tables, reshaping it, and parsing the columns that have a role."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipeline.data import wide
from pipeline.data.layout import ColumnMap
from pipeline.data.parsing import INPUT, Parser, Table
from pipeline.data.roles import IDENTIFIED_BY
from pipeline.data.settings import Reading
from pipeline.data.shapes import answer_files, filtered, from_q_matrix, joined, read_shaped
from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.frames import Origin
from pipeline.tables.headers import span_ends
from pipeline.tables.notes import Notes
from pipeline.tables.reading import read_table

# A blank, or what a spreadsheet calls a row that sums up its students.
_SUMMARY = (
    r"(?i)^\s*(((class|grand|overall) )?(totals?|sum|averages?|avg|mean|median|st(andar)?d?\.? ?dev(iation)?"
    r"|(%|percent|number) ?(correct|right))( (scores?|marks?|points|correct))?\W*)?$"
)


@dataclass(frozen=True)
class Loader:
    sources: Mapping[str, Origin]
    layout: ColumnMap
    parser: Parser

    def answers(self, trace: bool) -> tuple[Table, int]:
        """The answers, and how many rows there were before any was dropped. `trace` numbers those as `INPUT`."""
        cells, roles = self.answer_cells()
        size = cells.frame.height
        cells = replace(cells, frame=cells.frame.with_row_index(INPUT)) if trace else cells
        cells = filtered(cells, self.parser.reading, self.parser.notes)
        return self.parser.parse(without_footers("answers", cells, roles, self.parser.notes), roles), size

    def answer_cells(self, sample: bool = False) -> tuple[Cells, dict[str, str]]:
        """A row per answer, and its roles. A `sample` has every column, and only the start of a large log."""
        roles, reading = self.layout.tables["answers"], self.parser.reading
        files, used = answer_files(self.sources), [*_headers(roles, reading), *reading.where]
        if reading.wide or sample:
            expected, options = span_ends(reading.wide) or used, {"start": sample}
        else:
            expected, options = used, _compact(roles, used)
        cells = read_shaped(files, [(name,) for name in expected], reading, self.parser.notes, **options)
        if not reading.wide:
            return cells, roles
        wide.note_unlisted(cells, reading, self.parser.notes)
        return wide.lengthen(cells, reading, roles, self.parser.notes)

    def metadata(self, name: str, questions: list[str]) -> Table:
        """`questions` are those of a wide sheet, in its order."""
        roles, reading = self.layout.tables[name], self.parser.reading
        if name == "questions" and (reading.wide or reading.q_matrix):
            cells = self.cells(name, whole=True)
            cells = from_q_matrix(cells, reading) if reading.q_matrix else cells
            cells, roles = wide.name_questions(cells, questions, roles) if reading.wide else (cells, roles)
        else:
            cells = self.cells(name)
        return self.parser.parse(
            cells if name == "details" else without_footers(name, cells, roles, self.parser.notes), roles
        )

    def cells(self, name: str, whole: bool = False) -> Cells:
        """The columns of a metadata table that have a role, or the `whole` of it."""
        roles, reading, source = self.layout.tables[name], self.parser.reading, self.sources[name]
        own = IDENTIFIED_BY[name]
        used = _headers({own: roles[own]} if whole and own in roles else {} if whole else roles, reading)
        options, notes = {} if whole else _compact(roles, used), Notes()
        frame = read_table(source, [(header,) for header in used], encoding=reading.encoding, notes=notes, **options)
        self.parser.notes.extend(note | {"what": f"In {name}: {note['what']}"} for note in notes)
        return joined(Cells(frame, source, reading.decimal), reading)


def _headers(roles: Mapping[str, str], reading: Reading) -> list[str]:
    """The file's own headers behind `roles`."""
    return [part for header in roles.values() for part in reading.joined.get(header, [header])]


def _compact(roles: Mapping[str, str], used: list[str]) -> dict[str, Any]:
    whole = [header for role, header in roles.items() if role != "birth"]
    return {"only": used, "whole": whole, "stamps": [roles["time"]] if "time" in roles and "clock" not in roles else []}


def without_footers(name: str, cells: Cells, roles: Mapping[str, str], notes: Notes) -> Cells:
    """Totals and remarks go before their other cells can be refused."""
    required = ["student", "question"] if name == "answers" else [IDENTIFIED_BY[name]]
    for role in required:
        ids = cells.column(roles[role])
        unwanted = (
            ids.str.contains(_SUMMARY if role == "student" else r"^\s*$").fill_null(True)
            if ids.dtype == pl.String
            else ids.is_null()
        )
        if unwanted.any():
            notes.add(f"Rows of {name} with no {role}, dropped", cells.lines(unwanted))
            cells = replace(cells, frame=cells.frame.filter(~unwanted))
    if cells.frame.is_empty():
        raise UserError(f"{cells.source} has a header but no rows with a {' and '.join(required)}.")
    return cells
