"""What describes a question apart from its answers: its text, and the user's own vector for it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.attributes import usual
from pipeline.data.parsing import Table
from pipeline.errors import UserError
from pipeline.tables.cells import Cells, as_text


def take_text(tables: Sequence[Table], questions: int) -> pl.Series | None:
    """Remove the column of text from coded tables, and give each question's. An earlier table comes first."""
    found: pl.Series | None = None
    for table in tables:
        if "text" in table.labels:
            labels = pl.Series("text", table.labels.pop("text"), pl.String)
            rows = table.frame.select("question", text=labels.gather(table.frame["text"]))
            text = usual(rows, "question", "text", questions)
            found = text if found is None else found.fill_null(text)
            table.frame = table.frame.drop("text")
    return found


def read_vectors(cells: Cells, headers: Sequence[str]) -> Array:
    """A Float32 row for each row of a table that has a column for each number, or one column of lists."""
    if not headers:
        raise UserError(f"{cells.source} has no numbers beside its question ids.")
    first = cells.frame[headers[0]]
    if len(headers) > 1 or not (first.dtype.is_nested() or as_text(first).str.contains(r"^\s*\[").any()):
        return np.column_stack([cells.numbers(header).to_numpy() for header in headers]).astype(np.float32)
    if not first.dtype.is_nested():
        first = first.str.extract_all(r"[^\s,;\[\]]+")
    lists = first.cast(pl.List(pl.Float32), strict=False)
    width = int(lists.list.len().drop_nulls().first() or 1)  # type: ignore[arg-type]
    cells.refuse(headers[0], lists.list.drop_nulls().list.len() != width, f"is not a list of {width} numbers")
    return np.asarray(lists.list.to_array(width).to_numpy(), np.float32)


def by_question(vectors: Array, codes: pl.Series, questions: int) -> Array:
    """The first complete vector of each question, or NaN."""
    usable = codes.set(pl.Series(np.isnan(vectors.sum(axis=1))), None)
    first = usable.is_first_distinct() & usable.is_not_null()
    placed = np.full((questions, vectors.shape[1]), np.nan, np.float32)
    placed[codes.filter(first).to_numpy()] = vectors[first.to_numpy()]
    return placed
