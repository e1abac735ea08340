"""Giving a freshly read log the codes that a model knows.

A read numbers ids in their natural order, so one new question would move the codes of all after it. Learners take
some codes as numbers, and state that is kept is indexed by them. So known ids keep theirs, and new ones follow.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.data.catalog import Catalog
from pipeline.data.coding import tag_arrays, vocabulary_of
from pipeline.data.giveaways import OWNERS
from pipeline.data.ordering import arrange
from pipeline.data.rows import RowReader
from pipeline.errors import UserError

_RETRAIN = "An update keeps the learners, so this needs `chalkboost run`."


def recoded(answers: pl.DataFrame, reader: RowReader, known: RowReader) -> tuple[pl.DataFrame, RowReader]:
    """`answers` and their `reader`, with the columns and codes of `known`."""
    _refuse_changes(answers, reader, known)
    fresh, old = reader.catalog, known.catalog
    ids = {
        name: pl.concat([each, fresh.ids.get(name, each)]).unique(maintain_order=True) for name, each in old.ids.items()
    }
    codes = {name: _places(fresh.ids[name], each) for name, each in ids.items() if name in fresh.ids}
    answers = _translated(answers.select(list(known.recipe.dtypes)), codes)
    stored = {name: _translated(frame, codes) for name, frame in reader.stored.items()}
    for by in stored.keys() & set(OWNERS) & ids.keys():
        stored[by] = stored[by].select(pl.all().gather(_places(ids[by], fresh.ids[by])))
        stored[by] = stored[by].with_columns(pl.int_range(pl.len(), dtype=pl.Int32).alias(by))
    recipe = reader.recipe.model_copy(update={"dtypes": known.recipe.dtypes})
    answers = answers.cast({name: getattr(pl, dtype) for name, dtype in recipe.dtypes.items()})
    return arrange(answers), replace(reader, catalog=_catalog(fresh, old, ids, codes), recipe=recipe, stored=stored)


def _refuse_changes(answers: pl.DataFrame, reader: RowReader, known: RowReader) -> None:
    fresh, old = reader.catalog, known.catalog
    if missing := [name for name in known.recipe.dtypes if name not in answers]:
        raise UserError(f"The model was trained with the column '{missing[0]}', which the data now lacks. {_RETRAIN}")
    if reader.recipe.reading.pass_mark != known.recipe.reading.pass_mark:
        raise UserError(f"`data.pass_mark` has changed since the model was trained. {_RETRAIN}")
    if "time" in known.recipe.dtypes and fresh.calendar != old.calendar:
        raise UserError(f"The times were {'dates' if old.calendar else 'elapsed seconds'} in training. {_RETRAIN}")
    if old.size("option") and (options := set(fresh.ids["option"]) - set(old.ids["option"])):
        raise UserError(f"The data has an option that the model never saw, '{min(options)}'. {_RETRAIN}")


def _places(wanted: pl.Series, among: pl.Series) -> pl.Series:
    """Where each wanted id is in `among`, or null."""
    numbered = pl.DataFrame({"id": among, "at": np.arange(len(among), dtype=np.int32)})
    return pl.DataFrame({"id": wanted}).join(numbered, on="id", how="left", maintain_order="left")["at"]


def _translated(frame: pl.DataFrame, codes: Mapping[str, pl.Series]) -> pl.DataFrame:
    coded = [column for column in frame if vocabulary_of(column.name) in codes]
    return frame.with_columns(
        codes[vocabulary_of(column.name)].gather(column).cast(column.dtype).alias(column.name) for column in coded
    )


def _catalog(fresh: Catalog, old: Catalog, ids: Mapping[str, pl.Series], codes: Mapping[str, pl.Series]) -> Catalog:
    def renumbered(values: np.ndarray, name: str, at: pl.Series) -> np.ndarray:
        table = np.append(codes[name].to_numpy() if name in codes else np.full(fresh.size(name), -1), -1)
        return np.asarray(np.append(table[values], -1)[at.fill_null(-1).to_numpy()], np.int32)

    question, subject = (_places(ids[name], fresh.ids[name]) for name in ("question", "subject"))
    lists = ids["tags"].to_list() if "tags" in ids else []
    starts, members = tag_arrays(lists, {name: code for code, name in enumerate(ids["subject"])})
    text, vectors = fresh.question_text, fresh.question_vectors
    if vectors is not None:
        vectors = np.pad(vectors, ((0, 1), (0, 0)), constant_values=np.nan)[question.fill_null(-1).to_numpy()]
    if (old.question_text is not None and text is None) or (old.question_vectors is not None and vectors is None):
        raise UserError(f"The model was trained with the questions' text or vectors, which the data lacks. {_RETRAIN}")
    return replace(
        old,
        ids=ids,
        tag_starts=starts,
        tag_subjects=members,
        question_tags=renumbered(fresh.question_tags, "tags", question),
        parents=renumbered(fresh.parents, "subject", subject),
        subject_names=fresh.subject_names.gather(subject).fill_null(ids["subject"]),
        question_text=None if text is None or old.question_text is None else text.gather(question),
        question_vectors=None if old.question_vectors is None else vectors,
    )
