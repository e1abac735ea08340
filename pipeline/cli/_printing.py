"""A table that goes to a file if one is named, and otherwise to the terminal."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    import polars as pl

OptionalOutput = Annotated[
    Path | None,
    Parameter(
        name=("--output", "-o"),
        help="The file to write: .csv, .tsv, .parquet, .xlsx, .json or .jsonl. Without it, the first rows are printed.",
    ),
]
_ROWS_PRINTED = 60


def write_or_print(table: "pl.DataFrame", output: Path | None, write: Callable[["pl.DataFrame", Path], None]) -> None:
    from pipeline.engine.progress import plain_console
    from pipeline.planning.display import show_table

    if output:
        write(table, output)
        print(f"Wrote {len(table):,} rows to {output}.")
        return
    show_table(plain_console(), table.head(_ROWS_PRINTED).to_dicts())
    if len(table) > _ROWS_PRINTED:
        print(f"These are the first {_ROWS_PRINTED} rows of {len(table):,}. -o FILE writes them all.")
