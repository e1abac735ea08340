"""Writing a table in the format that its file's name says."""

import io
import itertools
from collections.abc import Callable
from pathlib import Path

import polars as pl

from pipeline.errors import UserError, printable
from pipeline.files import replacing

_FORMULA_START = r"^([=+\-@\t\r])"
_SHEET_ROWS, _SHEET_COLUMNS, _EXACT_IN_A_SHEET = 1_048_575, 16_384, 10**15
_WRITTEN = ".csv, .tsv, .parquet, .xlsx, .json or .jsonl"
_NOT_WRITTEN = """.xls .xlsm .xlsb .ods .numbers .zip .gz .bz2 .xz .zst .7z .tar .html .htm .xml .pdf .docx .png .yaml
    .yml .py .npy .npz .pkl .pickle .rds .rdata .sav .dta .db .sqlite .h5 .hdf5 .avro .orc .feather .arrow .ipc"""


def write_table(table: pl.DataFrame, path: Path, decimals: int = 6) -> None:
    """Write `table` with its text exactly as it is, for programs that join on it. Any other ending gives CSV."""
    _write(table, path, decimals, lambda table: table)


def write_sheet(table: pl.DataFrame, path: Path) -> None:
    """The same for people: in a text file, an apostrophe precedes whatever a spreadsheet would run as a formula."""
    _write(table, path, 4, _defused)


def _write(table: pl.DataFrame, path: Path, decimals: int, as_text: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
    ending = path.suffix.lower()
    if ending in _NOT_WRITTEN.split():
        raise UserError(f"{path}: a table cannot be written as {ending}. End the name in {_WRITTEN}.")
    if ending == ".xlsx" and (table.height > _SHEET_ROWS or table.width > _SHEET_COLUMNS):
        raise UserError(f"{path}: {table.height:,} rows of {table.width:,} columns do not fit in a sheet. Use .csv.")
    with replacing(path) as aside, aside.open("wb") as file:
        if ending in (".parquet", ".pq"):
            table.write_parquet(file)
        elif ending == ".xlsx":
            _write_workbook(table, file)
        elif ending == ".json":
            table.write_json(file)
        elif ending in (".jsonl", ".ndjson"):
            table.write_ndjson(file)
        elif path.is_char_device():
            file.write(printable(as_text(table).write_csv(float_precision=decimals)).encode())
        else:
            as_text(table).write_csv(file, separator="\t" if ending == ".tsv" else ",", float_precision=decimals)


def _defused(table: pl.DataFrame) -> pl.DataFrame:
    names = pl.Series(table.columns, dtype=pl.String).str.replace(_FORMULA_START, "'$1")
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String).str.replace(_FORMULA_START, "'$1")
    return table.with_columns(texts).rename(dict(zip(table.columns, names, strict=True)))


def _write_workbook(table: pl.DataFrame, file: io.BufferedWriter) -> None:
    """polars' own writer would turn text into links, round long ids, and refuse names that differ only in case."""
    from xlsxwriter import Workbook

    with Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(itertools.chain([table.columns], table.fill_nan(None).iter_rows())):
            for place, value in enumerate(row):
                if isinstance(value, float) or (isinstance(value, int) and abs(value) < _EXACT_IN_A_SHEET):
                    sheet.write(line, place, value)
                elif value is not None:
                    sheet.write_string(line, place, str(value))
