"""What `init` learns from the first rows of each table: whether its guesses hold, and what else can be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import polars as pl

from pipeline.data.exports import Export
from pipeline.data.layout import ColumnMap, unused_columns
from pipeline.data.loading import Loader, without_footers
from pipeline.data.parsing import INPUT, Parser
from pipeline.data.roles import CREDIT, USUAL_NAMES
from pipeline.data.settings import DataSettings
from pipeline.data.shapes import answer_files, filtered
from pipeline.data.spare_columns import Spare, can_declare, is_id, numbers_in
from pipeline.errors import UserError
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.frames import Origin, bytes_in
from pipeline.tables.headers import Header, as_span, find_column
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE, START_BYTES, START_ROWS

# The share of a student's answers that an order must tell apart, and of answer ids that must be unique.
_ORDERS, _UNIQUE = 0.9, 0.95
_PARSED = [
    roles.split()
    for roles in ("student", "question", "quiz", "group", "subjects", "time clock", "order", "correct out_of")
]


@dataclass(frozen=True)
class Choices:
    """`settings` to lay under the user's own, what each key is constant within, and remarks for the user."""

    settings: dict[str, Any]
    scopes: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sample:
    """The start of the log, or the `whole` of it. `settings` holds what has been settled so far."""

    loader: Loader
    headers: Mapping[str, Header]
    settings: DataSettings
    cells: Cells
    roles: dict[str, str]
    whole: bool

    @classmethod
    def of(
        cls, tables: Mapping[str, Origin], headers: Mapping[str, Header], layout: ColumnMap, settings: DataSettings
    ) -> "Sample":
        files = answer_files(tables)
        before = accumulate(map(bytes_in, files), initial=0)
        late = [file for file, size in zip(files, before, strict=False) if size >= START_BYTES]
        first = {name: table for name, table in tables.items() if name in headers or table not in late}
        loader = Loader(first, layout, Parser(settings, credit=True))
        cells, roles = loader.answer_cells(sample=True)
        cells = without_footers("answers", filtered(cells, settings, Notes()), roles, Notes())
        whole = sum(map(bytes_in, files)) < START_BYTES and cells.frame.height < START_ROWS / 2
        return cls(loader, headers, settings, cells, roles, whole)

    def under(self, layout: ColumnMap, settings: DataSettings) -> "Sample":
        """The same rows, after some roles were changed."""
        roles = self.roles if settings.wide else layout.tables["answers"]
        return replace(self, loader=replace(self.loader, layout=layout), settings=settings, roles=roles)

    def questions(self) -> int:
        return self._column("question").n_unique()

    def corrections(self) -> Choices:
        """The columns to use instead, or to set aside, where the cells belie a header that was only guessed."""
        guessed = [
            role for role in self.roles if role in USUAL_NAMES.keys() - self.settings.columns and not self.settings.wide
        ]
        columns: dict[str, str | None] = {}
        if self.whole:
            empty = [role for role in guessed if not self._column(role).count()]
            columns = {role: None for role in empty if role not in ("student", "question", "correct", "key")}
        if "order" in guessed and "order" not in columns and ("time" not in self.roles or "time" in columns):
            columns["order"] = self._order()
        remarks = []
        if "answer_id" in guessed and "details" not in self.headers:
            answers = self._frame("student", "question", "answer_id").drop_nulls("answer_id")
            if answers["answer_id"].n_unique() < _UNIQUE * answers.n_unique():
                columns["answer_id"] = None
                remarks.append(f"'{self.roles['answer_id']}' is shared by different answers, so it is no answer id.")
        return Choices({"columns": columns}, remarks=remarks)

    def additions(self, forecast: bool, export: Export | None) -> Choices:
        """The keys, signals and text to be had. In a known layout, the signals are only those that it declares."""
        unused = unused_columns(self.headers, self.loader.layout, self.settings)
        found = self._from_answers(unused["answers"], forecast, export)
        credit = self._parse(["correct", "out_of"]).get(CREDIT)
        partial = credit is not None and ((credit != 0) & (credit != 1)).any() and not self.cells.has(CREDIT)
        matrix, scopes = self._q_matrix(unused.get("questions", [])), dict(found.scopes)
        for table, scope in (("questions", "question"), ("students", "student")):
            names = [name for name in unused.get(table, []) if name not in matrix and not self.cells.has(name)]
            scopes |= dict.fromkeys(self._metadata_keys(table, names, scope), scope)
        settings = {"keys": list(scopes), "signals": [*found.settings.get("signals", ()), *[CREDIT] * partial]}
        settings |= {"q_matrix": as_span(self.headers["questions"].names, matrix)} if matrix else {}
        return Choices(found.settings | settings, scopes, found.remarks)

    def _from_answers(self, unused: list[str], forecast: bool, export: Export | None) -> Choices:
        """The outer parts of a joined id may be keys too, as a step's problem is."""
        ids = (self.settings.joined.get(self.roles[role], []) for role in ("student", "question"))
        parts = [part for parts in ids for part in parts[:-1] if part in self.cells.frame]
        own = [name for name in unused if name in self.cells.frame and not (export and name in export.ignored)]
        if self.settings.wide or not (own or parts):
            return Choices({})
        spare = Spare(*self._in_order(), own)
        text = None if self.loader.layout.text else spare.text()
        spare = replace(spare, names=[name for name in own if name != text])
        scopes = replace(spare, names=list(dict.fromkeys([*spare.names, *parts]))).keys()
        settings = {"signals": [] if export else spare.signals(forecast), "columns": {"text": text} if text else {}}
        left = {
            "a number for each student may sum up the future": [n for n in spare.about_students() if n not in scopes],
            "some cells are not plain numbers": [] if export else spare.unreadable(),
        }
        remarks = [f"Left out, since {why}: {', '.join(names)}" for why, names in left.items() if names]
        return Choices(settings, scopes, remarks)

    def _column(self, role: str) -> pl.Series:
        return self.cells.column(self.roles[role])

    def _frame(self, *roles: str) -> pl.DataFrame:
        return pl.DataFrame({role: as_text(self._column(role)) for role in roles})

    def _order(self) -> str | None:
        """With no time, the order is all that there is, so a doubtful one is asked about."""
        names = dict.fromkeys(filter(None, (find_column(self.cells.frame.columns, n) for n in USUAL_NAMES["order"])))
        numbers = {name: numbers_in(self.cells, name) for name in names if name not in self.settings.declared}
        if numbers.get(self.roles["order"]) is None:
            return self.roles["order"]
        answers = self._frame("student", "question")
        tried = {name: answers.with_columns(order=values) for name, values in numbers.items() if values is not None}
        varied = {name: rows for name, rows in tried.items() if rows["order"].n_unique() > 1}
        good = [name for name, rows in varied.items() if _orders(rows)]
        ranks = [varied[name].select(pl.col("order").rank("min").over("student")) for name in good]
        if not varied or (good and all(each.equals(ranks[0]) for each in ranks)):
            return good[0] if good else self.roles["order"]
        problem = f"'{good[0]}' and '{good[1]}' order the answers differently" if good else (
            f"'{next(iter(varied))}' sounds like the order of the answers, but a student's different answers share it"
        )  # fmt: skip
        raise UserError(
            f"{self.cells.source}: {problem}. Set `columns.order` to the header that orders each student's answers, to "
            "`file` for the order of the rows, or to nothing."
        )

    def _in_order(self) -> tuple[pl.DataFrame, Cells]:
        """The parsed roles and all the cells, in each student's order."""
        columns = self._frame("student", "question").to_dict()
        for roles in _PARSED:
            columns |= self._parse(roles)
        rows = pl.DataFrame(columns).with_row_index(INPUT).drop_nulls(["student", "question"])
        rows = rows.sort([name for name in ("student", "time", "order", INPUT) if name in rows])
        return rows, replace(self.cells, frame=self.cells.frame[rows[INPUT]])

    def _parse(self, roles: Sequence[str]) -> dict[str, pl.Series]:
        """The columns of a role and its helpers, if it can be read. If not, building the log will say why."""
        if roles[0] not in self.roles:
            return {}
        try:
            table = self.loader.parser.parse(
                self.cells, {role: self.roles[role] for role in roles if role in self.roles}
            )
        except UserError:
            return {}
        ids = {name: pl.Series(ids, dtype=pl.String).gather(table.frame[name]) for name, ids in table.labels.items()}
        return table.frame.to_dict() | ids

    def _q_matrix(self, unused: list[str]) -> list[str]:
        """Columns of 0s and 1s in a table of questions that has no subjects, if they cover nearly every question."""
        if len(unused) < 2 or "tags" in self.loader.layout.columns:
            return []
        cells = self.loader.cells("questions", whole=True)
        numbers = {name: numbers_in(cells, name) for name in unused}
        flags = {
            n: v.fill_null(0) for n, v in numbers.items() if v is not None and v.drop_nulls().is_in([0.0, 1.0]).all()
        }
        covered = len(flags) > 1 and (pl.DataFrame(flags).sum_horizontal() > 0).sum() >= 0.9 * cells.frame.height
        return list(flags) if covered else []

    def _metadata_keys(self, table: str, unused: list[str], scope: str) -> list[str]:
        if not (names := [name for name in unused if can_declare(name) and name != LINE]) or self.settings.wide:
            return []
        cells = self.loader.cells(table, whole=True)
        plain = [name for name in names if not cells.frame[name].dtype.is_nested() and is_id(cells, name, scope)]
        return [name for name in plain if 1 < cells.frame[name].n_unique() <= 0.8 * cells.frame.height]


def _orders(rows: pl.DataFrame) -> bool:
    """Whether it tells a student's answers apart, or at least never falls down the file, as rounds of a test do."""
    rows = rows.drop_nulls()
    falls = rows.select((pl.col("order").diff().over("student") < 0).any()).item()
    return bool(not falls or rows.n_unique(["student", "order"]) >= _ORDERS * rows.n_unique())
