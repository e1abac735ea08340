"""Taking new answers into a model. Feature state is refitted, and the learners stay as they are."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from pipeline.data.attributes import usual
from pipeline.data.catalog import Catalog
from pipeline.data.giveaways import OWNERS
from pipeline.data.ordering import arrange
from pipeline.data.record import latest_in
from pipeline.data.rows import RowReader
from pipeline.errors import UserError
from pipeline.serving.overlap import already_held
from pipeline.serving.recoding import recoded
from pipeline.training.model import TrainedModel


@dataclass(frozen=True)
class NewAnswers:
    """The coded rows of a table that have a result and that a model does not hold, with the catalog of their codes."""

    rows: pl.DataFrame
    catalog: Catalog
    held: int
    notes: list[str]
    warnings: list[str]

    @classmethod
    def read(cls, model: TrainedModel, table: object) -> "NewAnswers":
        # Without `latest`, a missing time stays missing. One made up anew at each read would never match itself.
        reader = replace(model.reader, recipe=model.reader.recipe.model_copy(update={"latest": {}}))
        given, catalog = reader.read_answers(table)
        held = already_held(model.answers, given.coded, reader.recipe.moment)
        rows = given.coded.filter(~held)
        blanks = {name: rows[name].null_count() for name in model.reader.recipe.latest}
        notes = [f"Rows with no {name}, placed after their student's others: {n:,}." for name, n in blanks.items() if n]
        return cls(rows, catalog, int(held.sum()), [*given.notes, *notes], [*given.warnings, *notes])


def with_table(model: TrainedModel, table: object) -> tuple[TrainedModel, list[str]]:
    """A model that also holds the answers in `table`, and warnings from reading it."""
    new, recipe = NewAnswers.read(model, table), model.reader.recipe
    for name in recipe.latest:
        if len(new.rows) and new.rows[name].is_null().all():
            header = recipe.headers[name][0]
            raise UserError(f"The log is ordered by '{header}', so answers that join it need that column too.")
    return with_answers(model, new.rows, new.catalog), new.warnings


def with_answers(model: TrainedModel, rows: pl.DataFrame, catalog: Catalog) -> TrainedModel:
    """A model that also holds the coded `rows`, which must be new to it."""
    if rows.is_empty():
        return model
    answers = arrange(pl.concat([model.answers.drop("step"), rows])).select(model.answers.columns)
    return model.refitted(answers, _reader_after(model.reader, answers, rows, catalog))


def with_log(model: TrainedModel, answers: pl.DataFrame, reader: RowReader) -> TrainedModel:
    """A model that holds just `answers`, a whole log that `reader` goes with. Corrections and deletions count."""
    answers, reader = recoded(answers, reader, model.reader)
    answers = answers.select(model.answers.columns)
    # A refit could differ in its rows' order alone, and each such version would push out a real one.
    if answers.equals(model.answers) and _equal(reader, model.reader):
        return model
    same = [name for name in ("student", "question", "time") if name in answers]
    kept = min(len(answers), len(model.answers.select(same).join(answers, on=same, how="semi", nulls_equal=True)))
    if 2 * kept < len(model.answers):
        raise UserError(
            f"The data holds only {kept:,} of the model's {len(model.answers):,} answers. An update takes the whole "
            "log, and not only what is new. If the others are meant to go or change, use `chalkboost run`."
        )
    return model.refitted(answers, reader)


def _equal(one: Any, other: Any) -> bool:
    """Whether two readers, or the same part of each, hold the same values."""
    if isinstance(one, RowReader | Catalog):
        return all(_equal(getattr(one, each.name), getattr(other, each.name)) for each in fields(one))
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(_equal(part, other[name]) for name, part in one.items())
    if one is None or other is None:
        return one is other
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other, equal_nan=True)
    return bool(one.equals(other) if isinstance(one, pl.DataFrame | pl.Series) else one == other)


def _reader_after(reader: RowReader, answers: pl.DataFrame, rows: pl.DataFrame, catalog: Catalog) -> RowReader:
    """Questions and students take what they lack, such as subjects or a key, from their new answers."""
    stored, recipe = dict(reader.stored), reader.recipe.model_copy(update={"latest": latest_in(answers.lazy())})
    for by in stored.keys() & set(OWNERS):
        size = catalog.size(by)
        known = [column.extend_constant(None, size - len(column)) for column in stored[by] if column.name != by]
        filled = [each.fill_null(usual(rows, by, each.name, size)) if each.name in rows else each for each in known]
        stored[by] = pl.DataFrame([pl.int_range(size, dtype=pl.Int32, eager=True).alias(by), *filled])
    if "tags" in stored["question"]:
        catalog = replace(catalog, question_tags=stored["question"]["tags"].fill_null(-1).to_numpy(writable=True))
    if recipe.next_order is not None:
        recipe = recipe.model_copy(update={"next_order": int(rows["order"].to_numpy().max()) + 1})
    return replace(reader, catalog=catalog, recipe=recipe, stored=stored)


def changes(old: TrainedModel, new: TrainedModel) -> str:
    """A sentence on what an update did."""
    if new.answers.equals(old.answers):
        return f"There are no new answers. The model holds {len(new.answers):,}."
    added = {
        f"{name}s": new.answers[name].unique().is_in(old.answers[name].unique().implode()).not_().sum()
        for name in ("student", "question")
    }
    return (
        f"The model holds {len(new.answers):,} answers ({len(new.answers) - len(old.answers):+,}). "
        f"New students: {added['students']:,}. New questions: {added['questions']:,}."
    )
