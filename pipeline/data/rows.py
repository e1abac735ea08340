"""Reading rows to score as the training log was read, with its codes."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from pipeline.config.params import Settings
from pipeline.data.attributes import fill, usual
from pipeline.data.catalog import Catalog
from pipeline.data.coding import labels_in, recode, subjects_in, tag_arrays, vocabulary_of
from pipeline.data.layout import ColumnMap
from pipeline.data.log import load_catalog, write_frame
from pipeline.data.parsing import Parser, Table
from pipeline.data.questions import take_text
from pipeline.data.repairs import grade
from pipeline.data.roles import USUAL_NAMES
from pipeline.data.settings import Reading
from pipeline.errors import UserError
from pipeline.files import read_json, write_json
from pipeline.tables.cells import WHOLE, Cells
from pipeline.tables.frames import InMemory, as_origin
from pipeline.tables.headers import describe_missing, find_column
from pipeline.tables.reading import read_table

_IDS = ("student", "question", "answer_id")


@dataclass(frozen=True)
class Rows:
    """`coded` has the log's columns but `step`. `ids` has the user's own id columns, untouched. Both keep the order.

    `notes` are sentences for the user, on whatever was not used or not recognised.
    """

    coded: pl.DataFrame
    ids: pl.DataFrame
    notes: list[str] = field(default_factory=list)


class ReadingRecord(Settings):
    """How the log was read. `headers` has the choices of header for each role."""

    reading: Reading
    headers: dict[str, list[str]]
    required: list[str]
    formats: dict[str, str]
    whole: dict[str, bool]
    dtypes: dict[str, str]
    stored: list[str]
    next_order: int | None


@dataclass(frozen=True)
class RowReader:
    """`stored` holds the attributes of each `question` and `student`, and the `details` of answers not in the log."""

    catalog: Catalog
    recipe: ReadingRecord
    stored: Mapping[str, pl.DataFrame]

    @classmethod
    def after(
        cls, log: pl.DataFrame, catalog: Catalog, layout: ColumnMap, parser: Parser, stored: Mapping[str, pl.DataFrame]
    ) -> Self:
        """The reader that goes with a log that `parser` has just read."""
        reading, own = parser.reading, layout.tables["answers"]
        headers = {role: [role] for role in ("correct", "answer_id")}
        for table in reversed([table for table in layout.tables if table not in ("subjects", "vectors")]):
            headers |= {role: [header, role] for role, header in layout.tables[table].items()}
        for role in own.keys() & USUAL_NAMES if reading.wide else ():
            headers[role] += USUAL_NAMES[role]
        headers["correct"] += ["is_correct"]
        declared = [*reading.keys, *reading.features]
        joined = ["answer_id"] if set(declared) & set(layout.tables.get("details", ())) else []
        whole = {name: rule for name, ids in catalog.ids.items() if (rule := _whole_rule(ids)) is not None}
        recipe = ReadingRecord(
            reading=reading,
            headers=headers,
            required=["student", "question", *joined, *(name for name in declared if name in own)],
            formats=parser.formats,
            whole={role: whole[vocabulary_of(role)] for role in headers if vocabulary_of(role) in whole},
            dtypes={name: str(dtype) for name, dtype in log.schema.items() if name != "step"},
            stored=sorted(stored),
            next_order=log.height if layout.file_order else None,
        )
        return cls(catalog, recipe, stored)

    @classmethod
    def load(cls, folder: Path) -> Self:
        catalog = load_catalog(folder)
        recipe = ReadingRecord.model_validate(read_json(folder / "reader.json"))
        stored = {name: pl.read_parquet(folder / f"{name}.parquet", glob=False).rechunk() for name in recipe.stored}
        return cls(catalog, recipe, stored)

    def save(self, folder: Path) -> None:
        write_json(folder / "reader.json", self.recipe.model_dump(mode="json"))
        for name, frame in self.stored.items():
            write_frame(frame, folder / f"{name}.parquet")

    def read(self, *sources: object) -> tuple[list[Rows], Catalog]:
        """Each source's rows, none dropped, and the catalog extended with the ids that it lacked.

        A source is a path, or any table that `as_frame` takes. An option that the log never had is null. Under
        `order: file`, a source with results follows the log and the sources before it, and one without has no order.
        """
        parsed = [self._parse(source) for source in sources]
        fresh = self._fresh([table for table, _ in parsed])
        rows, start = [], self.recipe.next_order
        for table, _ in parsed:
            table.frame = self._coded(table, fresh)
        catalog = self._described(self._extended(fresh), [table for table, _ in parsed])
        for table, ids in parsed:
            coded = self._complete(table.frame, start)
            rows.append(Rows(coded, ids))
            start = None if start is None else start + coded.height
        return rows, catalog

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {name: dict(zip(ids.to_list(), range(len(ids)), strict=True)) for name, ids in self.catalog.ids.items()}

    def _parse(self, given: object) -> tuple[Table, pl.DataFrame]:
        recipe, reading, source = self.recipe, self.recipe.reading, as_origin(given)
        if isinstance(source, InMemory):
            cells = Cells(source.frame, source, reading.decimal)
        else:
            expected = [recipe.headers[role] for role in ("student", "question")]
            cells = Cells(read_table(source, expected, encoding=reading.encoding), source, reading.decimal)
        names = cells.frame.columns
        roles: dict[str, str] = {}
        for role, choices in recipe.headers.items():
            if header := find_column(names, choices):
                roles[role] = header
            elif role in recipe.required:
                raise UserError(describe_missing(cells.source, choices[0], names))
        table = Parser(reading, dict(recipe.formats), recipe.whole).parse(cells, roles)
        for role in ("student", "question"):
            if table.frame[role].has_nulls() or None in table.labels[role]:
                blank = pl.Series([not label for label in table.labels[role]], dtype=pl.Boolean).gather(
                    table.frame[role]
                )
                cells.refuse(roles[role], blank.fill_null(True), f"is not a {role} id", "Fill it or remove the row.")
        return table, pl.DataFrame([cells.frame[name] for name in names if name in map(roles.get, _IDS)])

    def _fresh(self, tables: list[Table]) -> dict[str, dict[str, int]]:
        """Codes for the ids that the log never had."""
        found = labels_in(tables)
        found.pop("option", None)
        found["subject"] = subjects_in(label for label in found.get("tags", ()) if label not in self._codes["tags"])
        unseen = {
            name: sorted(label for label in labels if label not in self._codes[name]) for name, labels in found.items()
        }
        return {
            name: {label: code for code, label in enumerate(labels, self.catalog.size(name))}
            for name, labels in unseen.items()
            if labels
        }

    def _coded(self, table: Table, fresh: Mapping[str, dict[str, int]]) -> pl.DataFrame:
        columns = table.frame.to_dict()
        for column, labels in table.labels.items():
            if column == "text":
                continue
            known, new = self._codes[vocabulary_of(column)], fresh.get(column, {})
            columns[column] = recode(
                table, column, [known.get(label, new.get(label)) if label else None for label in labels]
            )
        return pl.DataFrame(columns)

    def _complete(self, rows: pl.DataFrame, start: int | None) -> pl.DataFrame:
        """Fill in what is stored, grade options against the key, and make the columns the log's."""
        if "details" in self.stored and "answer_id" in rows.columns and self.stored["details"].height:
            details = self.stored["details"]
            rows = fill(rows, details.drop("answer_id"), _places(details["answer_id"], rows["answer_id"]))
        for by in ("question", "student"):
            if attributes := [column for column in self.stored[by] if column.name != by]:
                codes, known = rows[by], self.stored[by].height
                rows = fill(
                    rows,
                    attributes,
                    codes if codes.to_numpy().max(initial=0) < known else codes.set(codes >= known, None),
                )
        if {"option", "key"} <= set(rows.columns):
            rows, _ = grade(rows)
        columns = rows.to_dict()
        if "answer_id" in columns.keys() & self.recipe.dtypes:
            columns["answer_id"] = columns["answer_id"].cast(pl.String)
        if start is not None and "correct" in columns and columns["correct"].null_count() < rows.height:
            columns["order"] = pl.Series(np.arange(start, start + rows.height, dtype=np.float64))
        return pl.DataFrame(
            {
                name: columns[name] if name in columns else pl.Series(dtype=getattr(pl, dtype)).clear(rows.height)
                for name, dtype in self.recipe.dtypes.items()
            }
        )

    def _described(self, catalog: Catalog, tables: list[Table]) -> Catalog:
        """Questions that had no text, and new questions' subjects, take them from the rows."""
        size, known = catalog.size("question"), self.catalog.size("question")
        if size == known and catalog.question_text is None:
            return catalog
        text, vectors, tags = catalog.question_text, catalog.question_vectors, catalog.question_tags
        if text is not None:
            text, given = text.extend_constant(None, size - known), take_text(tables, size)
            text = text if given is None else text.fill_null(given)
        if vectors is not None and size > known:
            vectors = np.pad(vectors, ((0, size - known), (0, 0)), constant_values=np.nan)
        tagged = [table.frame.select("question", "tags") for table in tables if "tags" in table.frame]
        if tagged and size > known:
            tags = np.append(tags[:known], usual(pl.concat(tagged), "question", "tags", size)[known:].fill_null(-1))
        return replace(catalog, question_text=text, question_vectors=vectors, question_tags=tags)

    def _extended(self, fresh: Mapping[str, dict[str, int]]) -> Catalog:
        old = self.catalog
        if not fresh:
            return old
        new = {name: pl.Series(name, list(codes), pl.String) for name, codes in fresh.items()}
        subjects = ChainMap(self._codes["subject"], fresh.get("subject", {}))
        starts, members = tag_arrays(list(fresh.get("tags", ())), subjects)
        return replace(
            old,
            ids={name: ids.clone().append(new[name]) if name in new else ids for name, ids in old.ids.items()},
            tag_starts=np.concatenate([old.tag_starts, old.tag_starts[-1] + starts[1:]]),
            tag_subjects=np.concatenate([old.tag_subjects, members]),
            question_tags=np.pad(old.question_tags, (0, len(fresh.get("question", ()))), constant_values=-1),
            parents=np.pad(old.parents, (0, len(fresh.get("subject", ()))), constant_values=-1),
            subject_names=old.subject_names.clone().append(new["subject"]) if "subject" in new else old.subject_names,
        )


def _whole_rule(ids: pl.Series) -> bool | None:
    """Whether a new `12.0` is `12`: always among whole numbers, and never among ids that have kept such a point."""
    whole = ids.str.contains(WHOLE)
    return True if whole.all() else False if ids.filter(whole).str.contains(r"[.,\s]").any() else None


def _places(known: pl.Series, wanted: pl.Series) -> pl.Series:
    """Where each wanted id is in the sorted `known`, or null."""
    if wanted.dtype != known.dtype:
        cast = wanted.cast(known.dtype, strict=False)
        wanted = cast.set((cast.cast(pl.String) != wanted.cast(pl.String)).fill_null(False), None)
    at = known.search_sorted(wanted).clip(0, len(known) - 1)
    return at.set(known.gather(at).ne_missing(wanted), None)
