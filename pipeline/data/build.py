"""From the user's files to the canonical log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.attributes import by_code, fill, join_details, usual
from pipeline.data.catalog import Catalog
from pipeline.data.coding import code_tables, labels_in, natural_order, subjects_in, tag_arrays
from pipeline.data.doubts import note_doubts
from pipeline.data.giveaways import refuse_giveaways, scope_of
from pipeline.data.layout import ColumnMap
from pipeline.data.loading import Loader
from pipeline.data.log import Log, save_log
from pipeline.data.parsing import Parser, Table
from pipeline.data.questions import by_question, read_vectors, take_text
from pipeline.data.record import ReadingRecord
from pipeline.data.repairs import grade, sort_without_duplicates
from pipeline.data.roles import CREDIT, DEMOGRAPHIC
from pipeline.data.rows import RowReader
from pipeline.data.settings import Reading
from pipeline.data.subjects import Tree, read_tree
from pipeline.errors import UserError
from pipeline.files import write_json
from pipeline.tables.frames import Origin
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE
from pipeline.tables.time_formats import is_calendar

MAX_OPTIONS = 127
_OWNERS = {"questions": "question", "students": "student"}


@dataclass(frozen=True)
class Built:
    """The log, and what goes with it.

    Attributes:
        scopes: For each key, the `question`, `student` or `quiz` that it is constant within, if any.
        positions: If traced, each input row's place in the log: null if it was dropped, and for a merged duplicate
            that of the row kept. A sheet or a file of sequences has an input row for each cell.
    """

    log: Log
    reader: RowReader
    notes: Notes
    scopes: dict[str, str | None]
    positions: pl.Series | None

    def counts(self) -> dict[str, int]:
        sizes = {f"{name}s": self.log.catalog.size(name) for name in ("student", "question", "subject", "option")}
        return {"answers": self.log.answers.height} | {name: size for name, size in sizes.items() if size}

    def save(self, folder: Path) -> None:
        save_log(self.log, folder)
        self.reader.save(folder)
        write_json(folder / "notes.json", {"counts": self.counts(), "notes": self.notes})


def build_log(sources: Mapping[str, Origin], layout: ColumnMap, reading: Reading, *, trace: bool = False) -> Built:
    derived = CREDIT in layout.signals and not any(CREDIT in roles for roles in layout.tables.values())
    parser = Parser(reading, credit=derived)
    loader, notes = Loader(sources, layout, parser), parser.notes
    answers, size = loader.answers(trace)
    tables = {"answers": answers} | _metadata(loader, answers)
    tree = read_tree(loader.cells("subjects"), roles, notes) if (roles := layout.tables.get("subjects")) else Tree()
    vectors = _read_vectors(loader, tables)
    ids = _code(list(tables.values()))
    nameless = answers.frame["student"].is_null() | answers.frame["question"].is_null()
    answers.drop(nameless, notes, "Rows with no student or question, dropped")
    text = take_text([tables[name] for name in ("questions", "answers") if name in tables], len(ids["question"]))
    stored = {"details": join_details(answers, tables.pop("details"), notes)} if "details" in tables else {}
    owners = {column: _owner(tables, name, column, notes) for name, column in _OWNERS.items()}
    _inherit(answers, owners["question"], "question", ["key"], notes)
    _grade(answers, sources["answers"], notes)
    sort_without_duplicates(answers, layout.file_order, reading, notes)
    if "tags" in ids:
        ids["tags"] = _recode_tags([answers, owners["question"]])
    _inherit(answers, owners["question"], "question", ["tags"], notes, rest=True)
    _inherit(answers, owners["student"], "student", list(DEMOGRAPHIC), notes, rest=True)
    catalog = replace(
        _catalog(ids, owners["question"].frame, tree, is_calendar(parser.formats.get("time"))),
        timezone=reading.timezone,
        signals=layout.signals,
        keys=layout.keys,
        question_text=text,
    )
    if vectors is not None:
        placed = by_question(vectors, tables["vectors"].frame["question"], catalog.size("question"))
        catalog = replace(catalog, question_vectors=placed)
    note_doubts(answers.frame, catalog, tree, notes)
    rows = _log_rows(answers.frame, layout)
    refuse_giveaways(rows, (name for name in (*layout.keys, *layout.features) if name not in reading.known_before))
    stored |= {column: owner.frame for column, owner in owners.items()}
    scopes = _store_keys(rows, catalog, stored)
    reader = RowReader(catalog, ReadingRecord.of(rows, catalog, layout, parser, stored), stored)
    return Built(Log(rows, catalog), reader, notes, scopes, answers.positions(size) if trace else None)


def _metadata(loader: Loader, answers: Table) -> dict[str, Table]:
    questions = list(dict.fromkeys(filter(None, answers.labels["question"]))) if loader.parser.reading.wide else []
    names = [name for name in ("details", "questions", "students") if name in loader.layout.tables]
    return {name: loader.metadata(name, questions) for name in names}


def _read_vectors(loader: Loader, tables: dict[str, Table]) -> Array | None:
    """The vectors in the order of their table, whose ids are added to `tables`."""
    if not (roles := loader.layout.tables.get("vectors")):
        return None
    cells = loader.cells("vectors", whole=True)
    tables["vectors"] = loader.parser.parse(cells, roles)
    ids = {LINE, roles["question"], *loader.parser.reading.joined.get(roles["question"], ())}
    return read_vectors(cells, [name for name in cells.frame.columns if name not in ids])


def _log_rows(answers: pl.DataFrame, layout: ColumnMap) -> pl.DataFrame:
    rows = pl.DataFrame([answers[name] for name in layout.columns])
    if "answer_id" in answers and not {"time", "order"} & set(layout.columns):
        # Nothing else can tell a stored answer that is given again, at scoring time, from a repeat attempt.
        rows = rows.with_columns(answers["answer_id"].cast(pl.String))
    return rows


def _store_keys(rows: pl.DataFrame, catalog: Catalog, stored: dict[str, pl.DataFrame]) -> dict[str, str | None]:
    """What each key is constant within. Such a key is stored with its owner, so rows to predict need not have it."""
    scopes: dict[str, str | None] = {}
    for key in catalog.keys:
        scopes[key] = next((owner for owner in _OWNERS.values() if key in stored[owner]), None)
        if not scopes[key] and (owner := scope_of(rows, rows[key])):
            scopes[key], values = owner, usual(rows, owner, key, catalog.size(owner))
            stored[owner] = stored[owner].with_columns(values) if owner in stored else values.to_frame()
    return scopes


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
