"""Who is tested: the students of a test file, with its masks if it has any, or some of the log's own."""

import re

import numpy as np
import polars as pl

from pipeline.adaptive.evaluate import Exam
from pipeline.adaptive.policy import Answers
from pipeline.compiled import Array
from pipeline.data.attempts import first_attempts
from pipeline.data.catalog import Catalog
from pipeline.data.rows import RowReader
from pipeline.errors import UserError
from pipeline.tables.archives import Source
from pipeline.tables.cells import Cells
from pipeline.tables.headers import simplify
from pipeline.tables.reading import read_table

_TARGET_SHARE = 0.2
_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.2, 1000


def read_exam(source: Source, reader: RowReader, masks: int, seed: int) -> tuple[Exam, Array]:
    """The file's exam, and its students' codes. Its `IsTarget` columns are the masks; without any they are drawn."""
    (rows,), catalog = reader.read(source)
    expected = [reader.recipe.headers[role] for role in ("student", "question")]
    reading = reader.recipe.reading
    cells = Cells(read_table(source, expected, encoding=reading.encoding), source, reading.decimal)
    if rows.coded["correct"].null_count() == rows.coded.height:
        raise UserError(f"{source} holds no results. An adaptive test is replayed on answers that are known.")
    names = [name for name in cells.frame.columns if re.fullmatch(r"istarget\d*", simplify(name))]
    given = {f"mask {at}": cells.results(name) for at, name in enumerate(names)}
    for name, column in zip(names, given.values(), strict=True):
        cells.refuse(name, column.is_null(), "is neither a target (1) nor not one (0)")
    coded = rows.coded.with_columns(**given).drop_nulls("correct")
    order = [name for name in ("student", "time", "order") if name in coded.columns]
    coded = first_attempts(coded.sort(order, nulls_last=True, maintain_order=True))
    flags = coded.select(given.keys()).to_numpy().T > 0 if given else _drawn(coded.height, masks, seed)
    if empty := [name for name, mask in zip(names, flags, strict=False) if not mask.any()]:
        raise UserError(f"{source}, column '{empty[0]}': no answer is marked as a target.")
    return _exam(coded, flags, catalog, drawn=not given)


def hold_out(answers: pl.DataFrame, catalog: Catalog, masks: int, seed: int) -> tuple[Exam, Array]:
    """An exam of a fifth of the log's students, and their codes."""
    students = answers["student"].unique().sort().to_numpy()
    count = int(np.clip(round(_HELD_OUT_SHARE * len(students)), 1, _HELD_OUT_MOST))
    chosen = np.random.default_rng(seed).choice(students, count, replace=False)
    rows = answers.filter(pl.col("student").is_in(chosen.tolist()))
    return _exam(rows, _drawn(rows.height, masks, seed), catalog, drawn=True)


def _drawn(answers: int, masks: int, seed: int) -> Array:
    """Each answer is a target with chance 0.2, and each mask has at least one."""
    draws = np.random.default_rng(seed).random((masks, answers))
    return np.asarray(draws <= np.maximum(draws.min(axis=1, keepdims=True), _TARGET_SHARE))


def _exam(rows: pl.DataFrame, masks: Array, catalog: Catalog, drawn: bool) -> tuple[Exam, Array]:
    students, dense = np.unique(rows["student"].to_numpy(), return_inverse=True)
    questions = np.array(catalog.ids["question"].to_list(), str)
    return Exam(Answers.of(rows.with_columns(student=dense)), masks, questions, drawn), students
