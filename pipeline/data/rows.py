"""Reading rows to score as the training log was read, with its codes."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from pipeline.data.attributes import fill, usual
from pipeline.data.catalog import Catalog
from pipeline.data.coding import labels_in, recode, subjects_in, tag_arrays, vocabulary_of
from pipeline.data.giveaways import OWNERS
from pipeline.data.log import ANSWERS, load_catalog, write_frame
from pipeline.data.new_rows import Parsed, parse_rows
from pipeline.data.parsing import Table
from pipeline.data.questions import take_text
from pipeline.data.record import ReadingRecord, latest_in
from pipeline.data.repairs import grade, later_attempts
from pipeline.data.row_notes import RowNotes
from pipeline.files import read_json, write_json
from pipeline.tables.frames import as_origin

# How long before the rows to score, or after the log, history with no time is taken to be.
_INSTANT = 1e-3


@dataclass(frozen=True)
class Rows:
    """`coded` has the log's columns but `step`. `ids` has the user's own id columns, untouched. Both keep the order.

    `notes` are sentences for the user, on whatever was not used or not recognised. `warnings` are those that may
    point to a mistake, as a new student alone does not.
    """

    coded: pl.DataFrame
    ids: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RowReader:
    """`stored` holds the attributes of each `question`, `student` and `quiz`, and the `details` of other answers."""

    catalog: Catalog
    recipe: ReadingRecord
    stored: Mapping[str, pl.DataFrame]

    @classmethod
    def load(cls, folder: Path) -> Self:
        catalog = load_catalog(folder)
        recipe = ReadingRecord.model_validate(read_json(folder / "reader.json"))
        if recipe.version == 1:
            recipe = recipe.model_copy(update={"latest": latest_in(pl.scan_parquet(folder / ANSWERS, glob=False))})
        stored = {name: pl.read_parquet(folder / f"{name}.parquet", glob=False).rechunk() for name in recipe.stored}
        return cls(catalog, recipe, stored)

    def save(self, folder: Path) -> None:
        write_json(folder / "reader.json", self.recipe.model_dump(mode="json"))
        for name, frame in self.stored.items():
            write_frame(frame, folder / f"{name}.parquet")

    def read(self, *sources: object) -> tuple[list[Rows], Catalog]:
        """Each source's rows, and the catalog extended with the ids that it lacked.

        A source is a path, or any table that `as_frame` takes. The last holds the rows to score, and none of those is
        dropped. The others are history, of which only answers with a result are kept. History with no time comes after
        the log and before the rows to score. Under `order: file`, a source with results follows the log and the sources
        before it, and one without has no order.
        """
        history = [self._parse(source, "The history", True) for source in sources[:-1]]
        parsed = [*history, self._parse(sources[-1], "The frame", False)]
        coded, catalog = self._code(parsed)
        scored = self._scored(parsed[-1], coded[-1], catalog)
        pairs = zip(history, coded, strict=False)
        return [*(self._history(*pair, scored.coded, catalog, "In the history: ") for pair in pairs), scored], catalog

    def read_answers(self, source: object) -> tuple[Rows, Catalog]:
        """A source as more of the log: only its answers, with duplicates merged, in the order of the file."""
        parsed = self._parse(source, "The frame of answers", True)
        (coded,), catalog = self._code([parsed])
        return self._history(parsed, coded, coded.clear(), catalog), catalog

    def _parse(self, source: object, name: str, history: bool) -> Parsed:
        return parse_rows(as_origin(source, name), self.recipe, self.catalog.ids["question"], history)

    def _code(self, parsed: list[Parsed]) -> tuple[list[pl.DataFrame], Catalog]:
        tables = [each.table for each in parsed]
        fresh = self._fresh(tables)
        for each in parsed:
            each.table.frame = self._coded(each, fresh)
        catalog = self._described(self._extended(fresh), tables)
        coded, start = [], self.recipe.next_order
        for each in parsed:
            coded.append(self._complete(each.table.frame, start))
            start = None if start is None else start + each.table.frame.height
        return coded, catalog

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {name: dict(zip(ids.to_list(), range(len(ids)), strict=True)) for name, ids in self.catalog.ids.items()}

    def _scored(self, parsed: Parsed, rows: pl.DataFrame, catalog: Catalog) -> Rows:
        """A row that is no answer keeps its place, but has no result or time, so that it changes no other."""
        others = parsed.others
        if self.recipe.reading.first_attempts:
            others = later_attempts(rows) if others is None else others | later_attempts(rows)
        if others is not None and others.any():
            parsed.notes.add(
                "Rows that the log would have left out, whose results are not used", parsed.lines.filter(others)
            )
            names = {"correct", "option", "time", "order", *catalog.signals} & set(rows.columns)
            rows = rows.with_columns(rows[name].set(others, None) for name in names)
        return self._noted(parsed, rows, parsed.ids, catalog)

    def _history(
        self, parsed: Parsed, rows: pl.DataFrame, scored: pl.DataFrame, catalog: Catalog, prefix: str = ""
    ) -> Rows:
        unusable = rows["correct"].is_null()
        parsed.notes.add("Rows with no result, not used", parsed.lines.filter(unusable))
        for name, latest in self.recipe.latest.items():
            if rows[name].has_nulls():
                what = f"Rows with no {name}, taken as after the log and before the rows to score"
                parsed.notes.add(what, parsed.lines.filter(rows[name].is_null() & ~unusable))
                rows = rows.with_columns(rows[name].fill_null(_just_before(rows, scored, name, latest)))
        rows, ids = (frame.filter(~unusable) if unusable.any() else frame for frame in (rows, parsed.ids))
        return self._noted(parsed, rows, ids, catalog, prefix)

    def _noted(self, parsed: Parsed, rows: pl.DataFrame, ids: pl.DataFrame, catalog: Catalog, prefix: str = "") -> Rows:
        notes = {prefix + note: warns for note, warns in self._notes.on(parsed, rows, catalog)}
        return Rows(rows, ids, list(notes), [note for note, warns in notes.items() if warns])

    @cached_property
    def _notes(self) -> RowNotes:
        return RowNotes(self.catalog)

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

    def _coded(self, parsed: Parsed, fresh: Mapping[str, dict[str, int]]) -> pl.DataFrame:
        """An option that the log never had is null."""
        table, columns = parsed.table, parsed.table.frame.to_dict()
        for column, labels in table.labels.items():
            if column != "text":
                known, new = self._codes[vocabulary_of(column)], fresh.get(column, {})
                codes = [known.get(label, new.get(label)) if label else None for label in labels]
                columns[column] = recode(table, column, codes)
        if "option" in columns and columns["option"].has_nulls():
            given = pl.Series([bool(label) for label in table.labels["option"]], dtype=pl.Boolean)
            unknown = given.gather(table.frame["option"]) & columns["option"].is_null()
            parsed.notes.add("Options that the log never had, read as empty", parsed.lines.filter(unknown))
        return pl.DataFrame(columns)

    def _complete(self, rows: pl.DataFrame, start: int | None) -> pl.DataFrame:
        """Fill in what is stored, grade options against the key, and make the columns the log's."""
        if "details" in self.stored and "answer_id" in rows.columns and self.stored["details"].height:
            details = self.stored["details"]
            rows = fill(rows, details.drop("answer_id"), _places(details["answer_id"], rows["answer_id"]))
        for by in (by for by in OWNERS if by in self.stored and by in rows):
            if attributes := [column for column in self.stored[by] if column.name != by]:
                codes, known = rows[by], self.stored[by].height
                rows = fill(
                    rows, attributes, codes.set(new.fill_null(False), None) if (new := codes >= known).any() else codes
                )
        if {"option", "key"} <= set(rows.columns):
            rows, _ = grade(rows)
        columns = rows.to_dict()
        if "answer_id" in columns.keys() & self.recipe.dtypes:
            columns["answer_id"] = columns["answer_id"].cast(pl.String)
        if start is not None and "correct" in columns and columns["correct"].null_count() < rows.height:
            columns["order"] = columns.get("order", pl.Series(np.arange(rows.height))).cast(pl.Float64) + start
        blank = self._blank[np.zeros(rows.height, np.uint32)]
        return pl.DataFrame([columns[each.name].alias(each.name) if each.name in columns else each for each in blank])

    @cached_property
    def _blank(self) -> pl.DataFrame:
        return pl.DataFrame(schema={name: getattr(pl, dtype) for name, dtype in self.recipe.dtypes.items()}).clear(1)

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


def _just_before(history: pl.DataFrame, scored: pl.DataFrame, name: str, latest: float) -> pl.Series:
    """For each row of history, a time or order just before its student's rows to score, or else after all others."""
    first = scored.group_by("student").agg(first=pl.col(name).min() - _INSTANT)
    last = pl.max_horizontal(pl.col(name).max(), latest) + _INSTANT
    rows = history.select("student", name).join(first, on="student", how="left", maintain_order="left")
    return rows.select(pl.min_horizontal("first", last)).to_series()


def _places(known: pl.Series, wanted: pl.Series) -> pl.Series:
    """Where each wanted id is in the sorted `known`, or null."""
    if wanted.dtype != known.dtype:
        cast = wanted.cast(known.dtype, strict=False)
        wanted = cast.set((cast.cast(pl.String) != wanted.cast(pl.String)).fill_null(False), None)
    at = known.search_sorted(wanted).clip(0, len(known) - 1)
    return at.set(known.gather(at).ne_missing(wanted), None)
