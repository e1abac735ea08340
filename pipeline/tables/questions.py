"""Tables with one row for each question."""

import polars as pl

from pipeline.errors import UserError
from pipeline.tables.cells import Cells, Name, as_text

_FOOTER = r"(?i)^\s*(grand )?(totals?|sum|average|mean)\W*$"


def one_row_each(cells: Cells, name: Name) -> tuple[Cells, pl.Series]:
    """The rows other than a spreadsheet's totals, and their ids in the column `name`, which must be distinct."""
    footer = as_text(cells.column(name)).str.contains(_FOOTER).fill_null(False)
    cells = Cells(cells.frame.filter(~footer), cells.source)
    ids = cells.ids(name)
    cells.refuse(name, ids.is_null(), "is not a question id", "Fill it or remove the row.")
    cells.refuse(name, ~ids.is_first_distinct(), "is repeated", "Give one row for each question.")
    if ids.is_empty():
        raise UserError(f"{cells.source} has a header but no questions.")
    return cells, ids
