"""The one reader of users' tables. `pipeline.tables.cells.Cells` turns its columns into typed values.

cells = Cells(read_table(path, ["student", ("reward", "outcome")]), path)
cells.ids("student"), cells.numbers(("reward", "outcome"))
"""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import TYPE_CHECKING

import polars as pl

from pipeline.config.text import decode
from pipeline.errors import UserError
from pipeline.tables import delimited
from pipeline.tables.archives import Source, read_bytes, unpacked
from pipeline.tables.frames import InMemory, Origin, as_frame
from pipeline.tables.headers import LINE as LINE
from pipeline.tables.headers import Expected, Header, Row, json_objects, matcher, read_header, sheet_rows

if TYPE_CHECKING:
    from pipeline.tables.notes import Notes

START_BYTES, START_ROWS = 32 << 20, 200_000
_BATCH_CELLS = 1_000_000


def read_table(
    source: Origin,
    expected: Expected = (),
    *,
    only: Collection[str] | None = None,
    whole: Collection[str] = (),
    stamps: Collection[str] = (),
    encoding: str | None = None,
    start: bool = False,
    notes: "Notes | None" = None,
) -> pl.DataFrame:
    """Read delimited text or JSON Lines (plain or gzipped), a workbook, parquet or a frame. Blank rows are left out.

    Args:
        source: The file.
        expected: Columns that the header must hold, whatever their case and spacing. Each is a name, and then comes
            back under that name, or a tuple of alternatives, and then keeps the file's header.
        only: The headers to keep.
        whole: Headers that may come back as integers if every cell is one, which saves memory on large files.
        stamps: Headers that may come back as datetimes if every cell is an ISO stamp.
        encoding: The encoding of text that is not UTF-8 or UTF-16, if not Windows-1252.
        start: Whether to read only the start of a large table.
        notes: Where to record what had to be assumed.

    Returns:
        The cells as text, null where empty (or in their own types), and each row's line number in column `LINE`.
    """
    header = read_header(source, expected, encoding)
    wanted = set(header.names if only is None else map(matcher(header.names), only))
    keep = [name for name in header.names if name in wanted or name.removesuffix(" (2)") in wanted]
    rows = START_ROWS if start else None
    if isinstance(source, InMemory):
        frame = _typed(source.frame.lazy().slice(0, rows), header, keep)
    elif header.format == "parquet":
        with unpacked(source) as path:
            frame = _typed(pl.scan_parquet(path, n_rows=rows, glob=False), header, keep)
    elif header.format == "workbook":
        frame = _collect(source, header, keep, next(sheet_rows(source, header.sheet, rows)))
    elif header.format == "json":
        frame = _read_json(source, header, keep, decode(read_start(source) if start else read_bytes(source), encoding))
    else:
        with unpacked(source) as path:
            file = read_start(path) if start else path
            scanned = delimited.scan(file, header, keep, set(whole), stamps)
            if scanned is None:
                data = file if isinstance(file, bytes) else file.read_bytes()
                scanned = _collect(source, header, keep, delimited.split(source, data, header, encoding, notes))
            frame = _without_blanks(scanned).slice(0, rows)
    find = matcher(keep)
    found = {find(name): name for name in expected if isinstance(name, str)}
    return frame.rename({old: new for old, new in found.items() if old})


def read_start(source: Source) -> bytes:
    """A small file, or the start of a large one up to a line end that is outside any quotation marks."""
    data = read_bytes(source, START_BYTES)
    if len(data) < START_BYTES:
        return data
    end = data.rfind(b"\n")
    while (
        data.count(b'"', 0, end) % 2 and (earlier := data.rfind(b"\n", 0, data.rfind(b'"', 0, end))) > len(data) * 0.99
    ):
        end = earlier
    return data[: end + 1 + data.startswith(b"\xff\xfe")] or data


def _typed(table: pl.LazyFrame, header: Header, keep: list[str]) -> pl.DataFrame:
    columns = [pl.nth(header.places[name]).alias(name) for name in keep]
    return table.select(*columns, pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).alias(LINE)).collect()


def _read_json(source: Source, header: Header, keep: list[str], text: str) -> pl.DataFrame:
    objects, batches = json_objects(source, text), []
    while batch := list(islice(objects, _BATCH_CELLS // len(header.names))):
        columns = {name: [each.get(name) for _, each in batch] for name in keep}
        batches.append(as_frame(columns | {LINE: [line for line, _ in batch]}, str(source)))
    return pl.concat(batches, how="vertical_relaxed").cast({LINE: pl.UInt32})


def _collect(source: Source, header: Header, keep: list[str], rows: Iterable[Row]) -> pl.DataFrame:
    schema = {**dict.fromkeys(header.names, pl.String), LINE: pl.UInt32}
    places = [*(header.places[name] for name in keep), len(header.names)]
    body = (_fitted(source, header, line, cells) for line, cells in rows if line > header.line)
    batches = [pl.DataFrame(schema=schema)[:, places]]
    while batch := list(islice(body, _BATCH_CELLS // len(schema) + 1)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row")[:, places])
    return _without_blanks(pl.concat(batches))


def _fitted(source: Source, header: Header, line: int, cells: list[str]) -> list[str | int | None]:
    width = len(header.names)
    if any(cell.strip() for cell in cells[width:]):
        raise UserError(
            f"{source}, line {line}: {len(cells)} cells, but the header has {width}. "
            f"Put quotation marks around any cell that holds {header.separator!r}."
        )
    return [*(cell.lstrip(" ") or None for cell in cells[:width]), *[None] * (width - len(cells)), line]


def _without_blanks(frame: pl.DataFrame) -> pl.DataFrame:
    """Each column narrows down the rows that could be blank, so a full first column ends the search."""
    blank = frame
    for name in frame.columns[:-1]:
        if (blank := blank.filter(_is_blank(blank[name]))).is_empty():
            return frame
    return frame.filter(~frame[LINE].is_in(blank[LINE].implode()))


def _is_blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == "" if cells.dtype == pl.String else cells.is_null()
