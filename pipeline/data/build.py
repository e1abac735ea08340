"""From the user's files to the canonical log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.data import wide
from pipeline.data.attributes import by_code, fill, join_details, usual
from pipeline.data.catalog import Catalog
from pipeline.data.coding import code_tables, labels_in, natural_order, subjects_in, tag_arrays
from pipeline.data.layout import ColumnMap
from pipeline.data.log import Log, save_log
from pipeline.data.parsing import INPUT, Parser, Table
from pipeline.data.questions import by_question, read_vectors, take_text
from pipeline.data.repairs import grade, sort_without_duplicates
from pipeline.data.roles import DEMOGRAPHIC, IDENTIFIED_BY
from pipeline.data.rows import RowReader
from pipeline.data.settings import Reading
from pipeline.data.subjects import Tree, read_tree
from pipeline.errors import UserError
from pipeline.files import write_json
from pipeline.tables.cells import Cells
from pipeline.tables.frames import Origin
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE, read_table
from pipeline.tables.time_formats import ELAPSED

MAX_OPTIONS = 127
_TOTAL = r"(?i)^\s*((class |grand )?(totals?|average|mean)\W*)?$"
_OWNERS = {"questions": "question", "students": "student"}


@dataclass(frozen=True)
class Built:
    """If traced, `positions` has each input row's place in the log: null if it was dropped, and for a merged
    duplicate that of the row kept. A sheet or a file of sequences has an input row for each cell."""

    log: Log
    reader: RowReader
    notes: Notes
    positions: pl.Series | None = None

    def counts(self) -> dict[str, int]:
        sizes = {f"{name}s": self.log.catalog.size(name) for name in ("student", "question", "subject", "option")}
        return {"answers": self.log.answers.height} | {name: size for name, size in sizes.items() if size}

    def save(self, folder: Path) -> None:
        save_log(self.log, folder)
        self.reader.save(folder)
        write_json(folder / "notes.json", {"counts": self.counts(), "notes": self.notes})


def build_log(sources: Mapping[str, Origin], layout: ColumnMap, reading: Reading, *, trace: bool = False) -> Built:
    parser = Parser(reading)
    notes = parser.notes
    tables, size = {}, 0
    for name in [name for name in layout.tables if name not in ("subjects", "vectors")]:
        cells, roles = _cells(name, sources[name], layout, parser)
        if trace and name == "answers":
            cells, size = replace(cells, frame=cells.frame.with_row_index(INPUT)), cells.frame.height
        tables[name] = parser.parse(cells if name == "details" else _without_footers(name, cells, roles, notes), roles)
    del cells
    if roles := layout.tables.get("vectors", {}):
        cells = _read(sources["vectors"], roles, reading, list(roles.values()))
        tables["vectors"] = parser.parse(cells, roles)
        vectors = read_vectors(cells, [name for name in cells.frame.columns if name not in (LINE, *roles.values())])
    tree = Tree()
    if roles := layout.tables.get("subjects", {}):
        tree = read_tree(_read(sources["subjects"], roles, reading), roles, notes)
    ids = _code(list(tables.values()))
    answers = tables["answers"]
    nameless = answers.frame["student"].is_null() | answers.frame["question"].is_null()
    answers.drop(nameless, notes, "Rows with no student or question, dropped")
    text = take_text([tables[name] for name in ("questions", "answers") if name in tables], len(ids["question"]))
    stored = {"details": join_details(answers, tables.pop("details"), notes)} if "details" in tables else {}
    owners = {column: _owner(tables, name, column, notes) for name, column in _OWNERS.items()}
    _inherit(answers, owners["question"], "question", ["key"], notes)
    _grade(answers, sources["answers"], notes)
    sort_without_duplicates(answers, layout.file_order, layout.signals, notes)
    if "tags" in ids:
        ids["tags"] = _recode_tags([answers, owners["question"]])
    _inherit(answers, owners["question"], "question", ["tags"], notes, rest=True)
    _inherit(answers, owners["student"], "student", list(DEMOGRAPHIC), notes, rest=True)
    calendar = parser.formats.get("time", ELAPSED) != ELAPSED
    catalog = _catalog(ids, owners["question"].frame, tree, calendar)
    catalog = replace(catalog, timezone=reading.timezone, signals=layout.signals, keys=layout.keys, question_text=text)
    if "vectors" in tables:
        placed = by_question(vectors, tables["vectors"].frame["question"], catalog.size("question"))
        catalog = replace(catalog, question_vectors=placed)
    if tree.lines and "tags" in ids:
        _note_unlisted(answers.frame, ids["tags"], tree, notes)
    _note_lookalikes(answers.frame, catalog, notes)
    rows = answers.frame.select(layout.columns)
    if "answer_id" in answers.frame and not {"time", "order"} & set(layout.columns):
        # Nothing else can tell a stored answer that is given again, at scoring time, from a repeat attempt.
        rows = rows.with_columns(answers.frame["answer_id"].cast(pl.String))
    stored |= {column: owner.frame for column, owner in owners.items()}
    reader = RowReader.after(rows, catalog, layout, parser, stored)
    return Built(Log(rows, catalog), reader, notes, _positions(answers, size) if trace else None)


def _positions(answers: Table, size: int) -> pl.Series:
    places = np.full(size, -1, np.int64)
    places[answers.frame[INPUT].to_numpy()] = np.arange(answers.frame.height)
    for pairs in reversed(answers.merged):
        places[pairs[INPUT].to_numpy()] = places[pairs["kept"].to_numpy()]
    return pl.Series("position", places).replace(-1, None)


def _read(source: Origin, roles: Mapping[str, str], reading: Reading, expected: Sequence[str] | None = None) -> Cells:
    """The columns of `roles`, or every column if the header is to be found by `expected`."""
    frame = read_table(
        source,
        [(header,) for header in (roles.values() if expected is None else expected)],
        only=list(roles.values()) if expected is None else None,
        whole=[header for role, header in roles.items() if role != "birth"],
        stamps=[roles["time"]] if "time" in roles and "clock" not in roles else [],
        encoding=reading.encoding,
    )
    return Cells(frame, source, reading.decimal)


def _cells(name: str, source: Origin, layout: ColumnMap, parser: Parser) -> tuple[Cells, dict[str, str]]:
    roles, reading = layout.tables[name], parser.reading
    if reading.wide and name == "answers":
        cells = wide.lengthen(_read(source, roles, reading, reading.wide), reading.wide, roles, parser.notes)
    elif reading.wide and name == "questions":
        cells, roles = wide.name_questions(
            _read(source, roles, reading, None if "question" in roles else []), reading.wide, roles
        )
    else:
        cells = _read(source, roles, reading)
    return cells, roles


def _without_footers(name: str, cells: Cells, roles: Mapping[str, str], notes: Notes) -> Cells:
    """Totals and remarks go before their other cells can be refused."""
    required = ["student", "question"] if name == "answers" else [IDENTIFIED_BY[name]]
    for role in required:
        ids = cells.column(roles[role])
        unwanted = (
            ids.str.contains(_TOTAL if role == "student" else r"^\s*$").fill_null(True)
            if ids.dtype == pl.String
            else ids.is_null()
        )
        if unwanted.any():
            notes.add(f"Rows of {name} with no {role}, dropped", cells.lines(unwanted))
            cells = replace(cells, frame=cells.frame.filter(~unwanted))
    if cells.frame.is_empty():
        raise UserError(f"{cells.source} has a header but no rows with a {' and '.join(required)}.")
    return cells


def _code(tables: list[Table]) -> dict[str, list[str]]:
    ids = {name: natural_order(labels) for name, labels in labels_in(tables).items()}
    if len(ids.get("option", ())) > MAX_OPTIONS:
        raise UserError(
            f"The options take {len(ids['option']):,} different values, and the limit is {MAX_OPTIONS}. "
            "Write them as letters or numbers within each question, or set `columns: {option: null, key: null}`."
        )
    chosen, keys = ({label for t in tables for label in t.labels.get(c, ()) if label} for c in ("option", "key"))
    if chosen and keys and not chosen & keys:
        raise UserError(f"The chosen options ({min(chosen)}, ...) and correct ones ({min(keys)}, ...) never match.")
    code_tables(tables, ids)
    return ids


def _owner(tables: Mapping[str, Table], name: str, column: str, notes: Notes) -> Table:
    """The attributes of each question, or of each student."""
    answers = tables["answers"]
    if name not in tables:
        return Table(pl.select(pl.int_range(len(answers.labels[column]), dtype=pl.Int32).alias(column)))
    by_code(tables[name], name, column, answers.frame, notes)
    return tables[name]


def _inherit(answers: Table, owner: Table, by: str, learned: list[str], notes: Notes, rest: bool = False) -> None:
    """Learn the owners' `learned` columns from their answers, and then fill the answers' gaps from the owners."""
    rows = answers.frame
    own = [name for name in learned if name in rows.columns]
    owner.frame = fill(owner.frame, [usual(rows, by, name, owner.frame.height) for name in own], owner.frame[by])
    passed = [column for column in owner.frame.drop(by) if rest or column.name in learned]
    answers.frame = fill(rows, passed, rows[by])
    for name in own:
        filled = rows[name].is_null() & answers.frame[name].is_not_null()
        notes.add(f"Empty {name} cells filled with the {by}'s usual value", rows[LINE].filter(filled))


def _grade(answers: Table, source: Origin, notes: Notes) -> None:
    if {"option", "key"} <= set(answers.frame.columns):
        answers.frame, clash = grade(answers.frame)
        notes.add("Results that contradict the key, kept with the option blanked", answers.frame[LINE].filter(clash))
    answers.drop(answers.frame["correct"].is_null(), notes, "Answers with no result, dropped")
    correct = answers.frame["correct"]
    if correct.is_empty():
        raise UserError(f"{source} has no row with a student, a question and a result.")
    if correct.min() == correct.max():
        raise UserError(
            f"{source}: all {len(correct):,} answers are {'right' if correct[0] else 'wrong'}, so there is nothing to "
            "learn. Check `columns.correct` and `pass_mark`."
        )


def _recode_tags(tables: list[Table]) -> list[str]:
    """Merging subjects made new lists and left others unused."""
    tables = [table for table in tables if "tags" in table.labels]
    used = {table.labels["tags"][code] for table in tables for code in table.frame["tags"].drop_nulls().unique()}
    lists = natural_order(filter(None, used))
    code_tables(tables, {"tags": lists})
    return lists


def _catalog(ids: dict[str, list[str]], questions: pl.DataFrame, tree: Tree, calendar: bool) -> Catalog:
    lists = ids.get("tags", [])
    subjects = natural_order({*subjects_in(lists), *tree.lines, *tree.parents.values()})
    codes = {subject: code for code, subject in enumerate(subjects)}
    starts, members = tag_arrays(lists, codes)
    tags = questions["tags"].fill_null(-1).to_numpy() if "tags" in questions.columns else np.full(questions.height, -1)
    return Catalog(
        ids={name: pl.Series(name, labels, pl.String) for name, labels in (ids | {"subject": subjects}).items()},
        tag_starts=starts,
        tag_subjects=members,
        question_tags=tags.astype(np.int32),
        parents=np.array([codes.get(tree.parents.get(subject, ""), -1) for subject in subjects], np.int32),
        subject_names=pl.Series([tree.names.get(subject, subject) for subject in subjects], dtype=pl.String),
        calendar=calendar,
    )


def _note_unlisted(answers: pl.DataFrame, lists: list[str], tree: Tree, notes: Notes) -> None:
    unlisted = pl.Series([not subjects_in([label]) <= tree.lines.keys() for label in lists], dtype=pl.Boolean)
    if unlisted.any():
        lines = answers[LINE].filter(unlisted.gather(answers["tags"]))
        notes.add("Answers with a subject that is not in subjects, which is taken as a root", lines)


def _note_lookalikes(answers: pl.DataFrame, catalog: Catalog, notes: Notes) -> None:
    """`Ana` and `ana` may be a slip or two ids, so the rarer spellings are pointed out, and never merged."""
    for name in sorted(catalog.ids.keys() & set(answers.columns)):
        plain = catalog.ids[name].str.to_lowercase().str.replace_all(r"\s|\.$", "")
        if plain.n_unique() < len(plain):
            uses = np.bincount(answers[name].drop_nulls().to_numpy(), minlength=len(plain))
            place = pl.col("uses").rank("ordinal", descending=True).over("plain")
            rarer = pl.DataFrame({"plain": plain, "uses": uses}).select(place > 1).to_series()
            what = f"Answers whose {'subject list' if name == 'tags' else name} differs from another only in case"
            notes.add(f"{what}, spaces or a full stop, kept apart", answers[LINE].filter(rarer.gather(answers[name])))
