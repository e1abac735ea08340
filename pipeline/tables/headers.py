"""Finding a table's header from the start of its file. Planning uses this, so it does not load polars."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Literal, TypeAlias

from pipeline.errors import UserError, nearest
from pipeline.tables.archives import Source, open_zip, read_bytes, unpacked
from pipeline.tables.frames import InMemory, Origin

if TYPE_CHECKING:
    import polars as pl

Expected: TypeAlias = Sequence[str | Sequence[str]]
Row: TypeAlias = tuple[int, list[str]]

HEAD_BYTES = 1 << 16
HEAD_ROWS = 200
SEPARATORS = ",;\t|"


class MissingColumns(UserError):
    """No row of a table holds the expected columns."""


@dataclass(frozen=True)
class Header:
    """Where a table starts: `names` are on line `line`, and `sample` holds the next rows as text."""

    names: list[str]
    sample: list[list[str]]
    format: Literal["text", "workbook", "parquet", "frame"]
    line: int = 0
    separator: str = ","
    sheet: int = 0

    def values(self, name: str) -> list[str]:
        """The filled cells of one column of the sample."""
        at = self.names.index(name)
        return [row[at].strip() for row in self.sample if at < len(row) and row[at].strip()]


@lru_cache(maxsize=4096)
def simplify(name: str) -> str:
    """The form in which headers are compared: case, spaces and punctuation do not count."""
    return re.sub(r"[\W_]", "", name).casefold()


def find_column(names: Sequence[str], wanted: str | Sequence[str]) -> str | None:
    """The header that is `wanted`, or the first of several alternatives to be present."""
    choices = [wanted] if isinstance(wanted, str) else wanted
    if choices and choices[0] in names:
        return choices[0]
    simple = {simplify(name): name for name in reversed(names)}
    return next((simple[key] for key in map(simplify, choices) if key and key in simple), None)


def read_header(source: Origin, expected: Expected = (), encoding: str | None = None) -> Header:
    """The first row that holds every expected column. With none expected, the first row that is mostly filled."""
    candidates = [
        (start, rows, at)
        for start, rows in _starts(source, encoding)
        for at in (_full_rows(rows, len(expected)) if start.format in ("text", "workbook") else [0])
    ]
    if not candidates:
        raise UserError(f"{source} is empty.")
    complete = (found for found in candidates if not _missing(found[1][found[2]][1], expected))
    start, rows, at = next(complete, None) or min(candidates, key=lambda c: len(_missing(c[1][c[2]][1], expected)))
    line, cells = rows[at]
    names, sample = _named(cells), [row for _, row in rows[at + 1 :]]
    if missing := _missing(names, expected):
        raise MissingColumns(describe_missing(source, missing[0], names))
    return Header(names, sample, start.format, line, start.separator, start.sheet)


def describe_missing(source: object, wanted: str | Sequence[str], names: Sequence[str]) -> str:
    first, *others = [wanted] if isinstance(wanted, str) else wanted
    also = f" (nor {', '.join(others[:5])})" if others else ""
    return f"{source} has no column '{first}'{also}. {nearest(first, names)}"


def decode(data: bytes, encoding: str | None = None) -> str:
    """Text by its byte-order mark, or as UTF-8 if it is that, or else in `encoding`."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", encoding or "windows-1252"]).unicode_markup or ""


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """Each row of delimited text, with the line on which it ends."""
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def sheet_rows(source: Source, sheet: int | None = None, limit: int | None = None) -> Iterator[Iterable[Row]]:
    """The rows of each visible sheet of a workbook as text, or of one of them."""
    import fastexcel

    with unpacked(source) as path:
        if read_bytes(path, 2) == b"PK":
            open_zip(path).root.close()
        try:
            book = fastexcel.read_excel(path.read_bytes())
            for at in range(len(book.sheet_names)) if sheet is None else [sheet]:
                page = book.load_sheet(at, header_row=None, skip_rows=0, n_rows=limit, dtypes="string")
                rows = page.to_polars().fill_null("").iter_rows() if page.visible == "visible" else iter(())
                yield enumerate(map(list, rows), 1)
        except fastexcel.FastExcelError as error:
            raise UserError(f"{source} is not a readable workbook: {str(error).splitlines()[0]}") from None


def _starts(source: Origin, encoding: str | None) -> list[tuple[Header, list[Row]]]:
    """The first rows under each way of reading the file."""
    if isinstance(source, InMemory):
        return [(Header([], [], "frame"), _typed_rows(source.frame))]
    head = read_bytes(source, HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return [_parquet_start(source)]
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return [(Header([], [], "workbook", sheet=at), rows) for at, rows in enumerate(_sheet_starts(source))]
    return _text_starts(source, head, encoding)


def _typed_rows(frame: "pl.DataFrame") -> list[Row]:
    sample = [["" if cell is None else str(cell) for cell in row] for row in frame.head(HEAD_ROWS - 1).iter_rows()]
    return list(enumerate([frame.columns, *sample]))


def _sheet_starts(source: Source) -> list[list[Row]]:
    return [list(rows) for rows in sheet_rows(source, limit=HEAD_ROWS)]


def _parquet_start(source: Source) -> tuple[Header, list[Row]]:
    import polars as pl

    with unpacked(source) as path:
        try:
            frame = pl.read_parquet(path, n_rows=HEAD_ROWS, glob=False)
        except pl.exceptions.PolarsError as error:
            raise UserError(f"{source} is not a readable parquet file: {error}") from None
    return Header([], [], "parquet"), _typed_rows(frame)


def _text_starts(source: Source, head: bytes, encoding: str | None) -> list[tuple[Header, list[Row]]]:
    """The first rows under each separator, the one that splits the most lines most finely first."""
    if len(head) == HEAD_BYTES and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    text = decode(head, encoding)
    if text.count("\0") > len(text) / 10:
        raise UserError(f"{source} is not text, a workbook or a parquet file. Save it as CSV in UTF-8.")
    starts = [
        (Header([], [], "text", separator=separator), list(islice(split_rows(text, separator), HEAD_ROWS)))
        for separator in SEPARATORS
    ]
    return sorted(starts, key=lambda start: _splitting(start[1]), reverse=True)


def _splitting(rows: list[Row]) -> tuple[int, int]:
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    usual = max(set(widths), key=widths.count, default=0)
    return widths.count(usual), usual


def _full_rows(rows: list[Row], expected: int) -> list[int]:
    """The rows that could be a header, those that are mostly filled first: a title fills few cells."""
    filled = [sum(1 for cell in cells if cell.strip()) for _, cells in rows]
    widest = max(filled, default=0)
    found = sorted((at for at, count in enumerate(filled) if count), key=lambda at: 2 * filled[at] <= widest)
    return found if expected else found[:1]


def _missing(cells: list[str], expected: Expected) -> Expected:
    return [wanted for wanted in expected if find_column(cells, wanted) is None]


def _named(cells: list[str]) -> list[str]:
    """Headers without padding. A blank one becomes `column 3`, and a repeat becomes `score (2)`."""
    names: dict[str, None] = {}
    for at, cell in enumerate(cells, 1):
        name = base = cell.strip().lstrip("\ufeff") or f"column {at}"
        count = 1
        while name in names:
            count += 1
            name = f"{base} ({count})"
        names[name] = None
    return list(names)
