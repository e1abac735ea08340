"""The one reader of users' tables. `pipeline.tables.cells.Cells` turns its columns into typed values.

cells = Cells(read_table(path, ["student", ("reward", "outcome")]), path)
cells.ids("student"), cells.numbers(("reward", "outcome"))
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from pipeline.errors import UserError
from pipeline.tables.archives import Source, read_bytes, unpacked
from pipeline.tables.frames import InMemory, Origin
from pipeline.tables.headers import (
    HEAD_BYTES,
    Expected,
    Header,
    Row,
    decode,
    find_column,
    read_header,
    sheet_rows,
    split_rows,
)
from pipeline.tables.time_formats import iso_pattern

LINE = "__line__"
_END = "__end__"
# polars notices a row with too many cells only when it reads every column.
_EVERY_COLUMN = pl.QueryOptFlags(projection_pushdown=False)


def read_table(
    source: Origin,
    expected: Expected = (),
    *,
    only: Collection[str] | None = None,
    whole: Collection[str] = (),
    stamps: Collection[str] = (),
    encoding: str | None = None,
) -> pl.DataFrame:
    """Read delimited text (plain or gzipped), a workbook or parquet. Blank rows are left out.

    Args:
        source: The file.
        expected: Columns that the header must hold, whatever their case and spacing. Each is a name, and then comes
            back under that name, or a tuple of alternatives, and then keeps the file's header.
        only: The headers to keep, as the file spells them.
        whole: Headers that may come back as integers if every cell is one, which saves memory on large files.
        stamps: Headers that may come back as datetimes if every cell is an ISO stamp.
        encoding: The encoding of text that is not UTF-8 or UTF-16, if not Windows-1252.

    Returns:
        The cells as text, null where empty (parquet keeps its types), and each row's line number in column `LINE`.
    """
    header = read_header(source, expected, encoding)
    keep = [name for name in header.names if only is None or name in only or name.removesuffix(" (2)") in only]
    if isinstance(source, InMemory):
        frame = _typed(source.frame.lazy(), header, keep)
    elif header.format == "parquet":
        frame = _read_parquet(source, header, keep)
    elif header.format == "workbook":
        frame = _collect(source, header, keep, next(sheet_rows(source, header.sheet)))
    else:
        clean = _scan_clean(source, header, keep, whole, stamps)
        frame = _collect(source, header, keep, _text_rows(source, header, encoding)) if clean is None else clean
    found = {find_column(keep, name): name for name in expected if isinstance(name, str)}
    return frame.rename({old: new for old, new in found.items() if old})


def _read_parquet(source: Source, header: Header, keep: list[str]) -> pl.DataFrame:
    with unpacked(source) as path:
        return _typed(pl.scan_parquet(path, glob=False), header, keep)


def _typed(table: pl.LazyFrame, header: Header, keep: list[str]) -> pl.DataFrame:
    columns = [pl.nth(header.names.index(name)).alias(name) for name in keep]
    return table.select(*columns, pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).alias(LINE)).collect()


def _scan_clean(
    source: Source, header: Header, keep: list[str], whole: Collection[str], stamps: Collection[str]
) -> pl.DataFrame | None:
    """Read a large, regular UTF-8 file in place. None means that it needs the row-by-row reader."""
    head = read_bytes(source, HEAD_BYTES)
    if len(head) < HEAD_BYTES or b"\n" not in head or b"\0" in head or f'{header.separator} "'.encode() in head:
        return None

    def columns(integers: type[pl.DataType] | None) -> list[pl.Expr]:
        cells = {name: pl.nth(header.names.index(name) + 1) for name in keep}
        for name in keep if integers else ():
            whole_as = integers if name in whole else None
            cells[name] = _compact(cells[name], header.values(name), whole_as, name in stamps)
        return [cell.alias(name) for name, cell in cells.items()]

    with unpacked(source) as path:
        for integers in (pl.Int32, pl.Int64, None) if whole or stamps else (None,):
            try:
                query = _scan(path, header).select(*columns(integers), LINE)
                return _without_blanks(query.collect(optimizations=_EVERY_COLUMN))
            except pl.exceptions.InvalidOperationError:
                continue
            except pl.exceptions.PolarsError:
                break
    return None


def _scan(path: Path, header: Header) -> pl.LazyFrame:
    return pl.scan_csv(
        path,
        has_header=False,
        skip_lines=header.line,
        separator=header.separator,
        schema={f"column_{at}": pl.String for at in range(len(header.names))},
        row_index_name=LINE,
        row_index_offset=header.line + 1,
        glob=False,
    )


def _compact(cell: pl.Expr, sample: list[str], integers: type[pl.DataType] | None, stamp: bool) -> pl.Expr:
    """The column as integers or datetimes where the sample allows. It raises on a cell that this would alter."""
    if stamp and sample and (pattern := iso_pattern(sample[0])):
        return cell.str.to_datetime(pattern, cache=False)
    if integers and all(re.fullmatch(r"(0|[1-9]\d{0,17})(\.0)?", value) for value in sample):
        digits, long = cell.str.strip_suffix(".0"), any(float(value) > 1e9 for value in sample)
        padded = (digits < "1") & (digits != "0")
        return pl.when(padded).then(pl.lit("not plain")).otherwise(digits).cast(pl.Int64 if long else integers)
    return cell


def _text_rows(source: Source, header: Header, encoding: str | None) -> Iterator[Row]:
    line = header.line
    try:
        for end, cells in split_rows(f"{decode(read_bytes(source), encoding)}\n{_END}", header.separator):
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    raise csv.Error("the end of the file is inside it")
                return
            yield line + 1 if end > header.line else end, cells
            line = max(line, end)
    except csv.Error as error:
        raise UserError(f"{source}, line {line + 1}: a quotation mark is never closed ({error}).") from None


def _collect(source: Source, header: Header, keep: list[str], rows: Iterable[Row]) -> pl.DataFrame:
    schema = {**dict.fromkeys(header.names, pl.String), LINE: pl.UInt32}
    body = (_fitted(source, header, line, cells) for line, cells in rows if line > header.line)
    batches = [pl.DataFrame(schema=schema)[[*keep, LINE]]]
    while batch := list(islice(body, 100_000)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row")[[*keep, LINE]])
    return _without_blanks(pl.concat(batches))


def _fitted(source: Source, header: Header, line: int, cells: list[str]) -> list[str | int | None]:
    width = len(header.names)
    if any(cell.strip() for cell in cells[width:]):
        raise UserError(
            f"{source}, line {line}: {len(cells)} cells, but the header has {width}. "
            f"Put quotation marks around any cell that holds {header.separator!r}."
        )
    return [*(cell or None for cell in cells[:width]), *[None] * (width - len(cells)), line]


def _without_blanks(frame: pl.DataFrame) -> pl.DataFrame:
    """Each column narrows down the rows that could be blank, so a full first column ends the search."""
    blank = frame
    for name in frame.columns[:-1]:
        blank = blank.filter(_is_blank(blank[name]))
    return frame.filter(~frame[LINE].is_in(blank[LINE].implode())) if blank.height else frame


def _is_blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == "" if cells.dtype == pl.String else cells.is_null()
