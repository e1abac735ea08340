"""CSV files that people open in a spreadsheet."""

from pathlib import Path

import polars as pl

from pipeline.files import replacing

_FORMULA_START = r"^([=+\-@\t\r])"


def write_sheet(table: pl.DataFrame, path: Path) -> None:
    """Write `table`, with an apostrophe before any text that a spreadsheet would run as a formula."""
    names = pl.Series(table.columns, dtype=pl.String).str.replace(_FORMULA_START, "'$1")
    safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'$1"))
    with replacing(path) as aside:
        safe.rename(dict(zip(table.columns, names, strict=True))).write_csv(aside, float_precision=4)
