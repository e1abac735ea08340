"""Parsing rows to predict, and history, with the headers and formats of the training log."""

from dataclasses import dataclass, replace

import polars as pl

from pipeline.data import wide
from pipeline.data.coding import code_tables, labels_in
from pipeline.data.guesses import find_clock
from pipeline.data.heads import starts_with_count
from pipeline.data.loading import without_footers
from pipeline.data.parsing import INPUT, Parser, Table
from pipeline.data.record import ReadingRecord
from pipeline.data.repairs import merge_duplicates
from pipeline.data.roles import CREDIT
from pipeline.data.shapes import filtered, joined, read_shaped, wanted_rows
from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.frames import InMemory, Origin
from pipeline.tables.headers import MissingColumns, describe_missing, matcher, read_header, simplify
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE

_IDS = ("student", "question", "answer_id")


@dataclass(frozen=True)
class Parsed:
    """`ids` are the user's own id columns. `others` marks the rows that the log would not have taken as answers."""

    table: Table
    ids: pl.DataFrame
    others: pl.Series | None
    lines: pl.Series
    notes: Notes
    unused: list[str]


def parse_rows(source: Origin, record: ReadingRecord, questions: pl.Series, history: bool) -> Parsed:
    """`questions` are the log's, by which a sheet's columns are known."""
    notes = Notes()
    cells, roles, unused = _cells(source, record, questions, notes)
    for role in record.required:
        if role not in roles:
            raise UserError(describe_missing(source, record.headers[role][0], [*unused, *roles.values()]))
    if history and not {"correct", "option"} & set(roles):
        results = [*record.headers.get("correct", ())[:1], *record.headers.get("option", ())[:1]]
        missing = describe_missing(source, results, [*unused, *roles.values()])
        raise UserError(f"{missing} History is of no use without its results.")
    others = None
    if history and cells.frame.height:
        cells = without_footers("answers", filtered(cells, record.reading, notes), roles, notes)
    elif record.reading.where and not (wanted := wanted_rows(cells, record.reading)).all():
        others = ~wanted
        results = [roles[role] for role in ("correct", "option") if role in roles]
        cells = replace(
            cells,
            frame=cells.frame.with_columns(pl.when(wanted).then(cells.frame[name]).alias(name) for name in results),
        )
    table = _parser(record, roles, notes, history).parse(cells, roles)
    _refuse_blank_ids(table, cells, roles)
    parts = [
        part for role in _IDS if role in roles for part in (roles[role], *record.reading.joined.get(roles[role], ()))
    ]
    found = {cells.find(part) for part in parts}
    made = {name for name, parts in record.reading.joined.items() if all(map(cells.has, parts))}
    ids = pl.DataFrame([column for column in cells.frame if column.name in found - made])
    parsed = Parsed(table, ids, others, cells.lines(pl.repeat(True, ids.height, eager=True)), notes, unused)
    if history:
        return _without_duplicates(parsed, record) if _has_repeats(table) else parsed
    in_file_order = record.next_order is not None and _has_result(table.frame).any()
    return _with_duplicates_tied(parsed, record) if in_file_order and _has_repeats(table) else parsed


def _has_repeats(table: Table) -> bool:
    ids = {role: pl.Series(table.labels[role], dtype=pl.String).gather(table.frame[role]) for role in _IDS[:2]}
    return pl.DataFrame(ids).is_duplicated().any()


def _has_result(rows: pl.DataFrame) -> pl.Series:
    given = [rows[name].is_not_null() for name in ("correct", "option") if name in rows]
    return pl.select(pl.any_horizontal(pl.repeat(False, rows.height), *given)).to_series()


def _merged(parsed: Parsed, record: ReadingRecord, notes: Notes) -> Table:
    """The rows that have a result, traced, with their duplicates merged as the log's were."""
    table = parsed.table
    code_tables([table], {name: sorted(labels) for name, labels in labels_in([table]).items()})
    rows = table.frame if "correct" in table.frame else table.frame.with_columns(correct=pl.lit(None, pl.Int8))
    answers = Table(
        rows.with_columns(parsed.lines.alias(LINE)).with_row_index(INPUT).filter(_has_result(rows)), table.labels
    )
    moment = [name for name in ("time", "order") if name in rows and rows[name].count()]
    merge_duplicates(answers, moment, record.next_order is not None, record.reading, notes)
    return answers


def _without_duplicates(parsed: Parsed, record: ReadingRecord) -> Parsed:
    """The answers with their duplicates merged, still in the order of the file."""
    answers, rows = _merged(parsed, record, parsed.notes), parsed.table.frame
    parsed.notes.add("Rows with no result, not used", parsed.lines.filter(~_has_result(rows)))
    kept = answers.frame.sort(INPUT)
    merged = Table(pl.DataFrame([kept[name] for name in dict.fromkeys([*rows.columns, "correct"])]), answers.labels)
    return replace(parsed, table=merged, ids=parsed.ids[kept[INPUT]], lines=kept[LINE])


def _with_duplicates_tied(parsed: Parsed, record: ReadingRecord) -> Parsed:
    """Every row, where a duplicate has its original's place as its `order`, and no result of its own.

    In the order of the file it would otherwise be predicted from its own result, as a problem's second skill would.
    """
    answers, rows = _merged(parsed, record, Notes()), parsed.table.frame
    places, own = answers.positions(rows.height), pl.int_range(rows.height, eager=True)
    original = answers.frame[INPUT].cast(pl.Int64).gather(places).fill_null(own)
    if not (again := original != own).any():
        return parsed
    parsed.notes.add(
        "Duplicate answers, each predicted as its original and not counted again", parsed.lines.filter(again)
    )
    shared = [answers.frame[name].gather(places).fill_null(rows[name]) for name in ("time", "tags") if name in rows]
    blank = [rows[name].set(again, None) for name in ("correct", "option", *record.reading.signals) if name in rows]
    return replace(parsed, table=Table(rows.with_columns(*shared, *blank, order=original), answers.labels))


def _cells(
    source: Origin, record: ReadingRecord, questions: pl.Series, notes: Notes
) -> tuple[Cells, dict[str, str], list[str]]:
    """A row per answer, the header of each role, and the columns that have none and were not in the log either."""
    reading = record.reading
    if reading.lines and not isinstance(source, InMemory) and not starts_with_count(source, reading.encoding):
        reading = reading.model_copy(update={"lines": []})
    expected = [[reading.joined.get(name, [name])[0] for name in record.choices(role)] for role in _IDS[:2]]
    if reading.wide:
        try:
            read_header(source, expected, reading.encoding)
        except MissingColumns as error:
            return _sheet(source, record, questions.to_list(), notes, error)
    if isinstance(source, InMemory) and reading.shape == "rows" and not reading.lines:
        cells = joined(Cells(source.frame, source, reading.decimal), reading)
    else:
        cells = read_shaped([source], () if isinstance(source, InMemory) else expected, reading, notes)
    names = [name for name in cells.frame.columns if name != LINE]
    roles = record.match(names)
    if "time" in roles and "clock" not in roles and len(roles) < len(names) and cells.has(("time", "time_of_day")):
        date = cells.find([name for name in record.choices("time") if simplify(name) != "time"])
        if date and (clock := find_clock(read_header(InMemory(cells.frame)), date)):
            roles |= {"time": date, "clock": clock}
    return cells, roles, _unused(names, roles, record)


def _sheet(
    source: Origin, record: ReadingRecord, questions: list[str], notes: Notes, otherwise: UserError
) -> tuple[Cells, dict[str, str], list[str]]:
    try:
        sheet = read_shaped([source], [questions], record.reading, notes)
    except MissingColumns:
        raise otherwise from None
    present = {header: name for name in questions if (header := sheet.find(name))}
    names = [name for name in sheet.frame.columns if name not in present and name != LINE]
    own = {role: header for role, header in record.match(names).items() if role not in ("correct", "option")}
    cell = "option" if "option" in record.headers else "correct"
    roles = {"student": "student"} | own | {role: role for role in ("question", cell)}
    order = [present[name] for name in sheet.frame.columns if name in present]
    cells, roles = wide.lengthen(sheet, record.reading.model_copy(update={"wide": order}), roles, notes)
    return cells, roles, _unused(names, own, record)


def _unused(names: list[str], roles: dict[str, str], record: ReadingRecord) -> list[str]:
    names = [name for name in names if name not in roles.values()]
    in_log = matcher(record.seen if names else [])
    return [name for name in names if not in_log(name)]


def _parser(record: ReadingRecord, roles: dict[str, str], notes: Notes, history: bool) -> Parser:
    reading, header = record.reading, simplify(roles.get("correct", ""))
    if "correct" in header and header != simplify(record.headers["correct"][0]):
        # The log held scores, and this table holds results, to which the pass mark does not apply.
        reading = reading.model_copy(update={"pass_mark": None})
    if not history and "" in reading.no_answer:
        # In rows to predict, a blank is a result that is not known yet.
        reading = reading.model_copy(update={"no_answer": list(filter(None, reading.no_answer))})
    credit = CREDIT in record.dtypes and CREDIT not in record.headers
    return Parser(reading, dict(record.formats), record.whole, notes, credit)


def _refuse_blank_ids(table: Table, cells: Cells, roles: dict[str, str]) -> None:
    for role in ("student", "question"):
        if table.frame[role].has_nulls() or None in table.labels[role]:
            blank = pl.Series([not label for label in table.labels[role]], dtype=pl.Boolean).gather(table.frame[role])
            cells.refuse(roles[role], blank.fill_null(True), f"is not a {role} id", "Fill it or remove the row.")
