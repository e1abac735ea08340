"""Finding a table's header from the start of its file. Planning uses this, so it does not load polars."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Literal, TypeAlias

from pipeline.config.text import decode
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
LINE = "__line__"
# Where lines are long, the head grows until it holds a few.
_HEAD_LINES, _LONGEST_HEAD = 24, 1 << 26
_SPAN = " .. "


class MissingColumns(UserError):
    """No row of a table holds the expected columns."""


@dataclass(frozen=True)
class Header:
    """Where a table starts: `names` are on line `line`, and `sample` holds the next rows as text."""

    names: list[str]
    sample: list[list[str]]
    format: Literal["text", "workbook", "parquet", "json", "frame"]
    line: int = 0
    separator: str = ","
    sheet: int = 0

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def values(self, name: str) -> list[str]:
        """The filled cells of one column of the sample."""
        at = self.places[name]
        return [row[at].strip() for row in self.sample if at < len(row) and row[at].strip()]


@lru_cache(maxsize=1 << 16)
def simplify(name: str) -> str:
    """The form in which headers are compared: case, spaces and punctuation do not count."""
    return re.sub(r"[\W_]", "", name).casefold()


def unnumbered(name: str) -> str:
    """The form that headers such as `Q1` and `Q12b` share."""
    return re.sub(r"\d+[a-z]?", "#", simplify(name))


def find_column(names: Sequence[str], wanted: str | Sequence[str]) -> str | None:
    """The header that is `wanted`, or the first of several alternatives to be present."""
    return matcher(names)(wanted)


def matcher(names: Sequence[str]) -> Callable[[str | Sequence[str]], str | None]:
    """`find_column` among `names`, for many look-ups."""
    exact, simple = set(names), {simplify(name): name for name in reversed(names)}

    def find(wanted: str | Sequence[str]) -> str | None:
        choices = [wanted] if isinstance(wanted, str) else wanted
        if choices and choices[0] in exact:
            return choices[0]
        return next((simple[key] for key in map(simplify, choices) if key and key in simple), None)

    return find


def span_ends(wanted: Sequence[str]) -> list[str]:
    """The headers that are named in a list where `Q1 .. Q40` stands for those two and all between them."""
    return [name for entry in wanted for name in entry.split(_SPAN, 1)]


def spanned(names: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    """Each column of such a list that is in `names`: as the list spells it, and as `names` does."""
    find, found = matcher(names), {}
    for entry in wanted:
        first, *last = map(find, entry.split(_SPAN, 1))
        if first and not last:
            found[entry] = first
        elif first and last[0]:
            found |= {name: name for name in names[names.index(first) : names.index(last[0]) + 1]}
    return found


def as_span(names: Sequence[str], chosen: Sequence[str], longest: int = 60) -> list[str]:
    """`chosen` as one span if it is long and unbroken among `names`."""
    span = [f"{chosen[0]}{_SPAN}{chosen[-1]}"]
    return span if len(chosen) > longest and list(spanned(names, span)) == list(chosen) else list(chosen)


def read_head(source: Source) -> tuple[bytes, bool]:
    """The first bytes of a file, and whether they are all of it."""
    size = HEAD_BYTES
    while len(head := read_bytes(source, size)) == size and size < _LONGEST_HEAD:
        if max(head.count(b"\n"), head.count(b"\r")) >= _HEAD_LINES:
            break
        size *= 4
    return head, len(head) < size


def head_text(source: Source, encoding: str | None = None) -> str:
    """The first whole lines of a text file."""
    head, whole = read_head(source)
    text = decode(head, encoding, whole=whole)
    return text if whole else text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text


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


def may_group_with_points(source: Origin) -> bool:
    """Whether `1.234` could be a thousand and more, going by the table's separator and its other numbers."""
    header = read_header(source)
    cells = "\n".join(cell.strip() for row in header.sample for cell in row)
    commas, points = (
        re.search(rf"(?m)^-?(0{mark}\d+|[\d{group}]+{mark}(\d\d?|\d{{4,}}))%?$", cells)
        for mark, group in ((",", "."), ("[.]", ","))
    )
    return bool(commas) + (header.separator == ";") > bool(points)


def describe_missing(source: object, wanted: str | Sequence[str], names: Sequence[str]) -> str:
    first, *others = [wanted] if isinstance(wanted, str) else wanted
    also = f" (nor {', '.join(others[:5])})" if others else ""
    return f"{source} has no column '{first}'{also}. {nearest(first, names)}"


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """Each row of delimited text, with the line on which it ends."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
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
    head = read_bytes(source, 4)
    if head.startswith(b"PAR1"):
        return [_parquet_start(source)]
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return [(Header([], [], "workbook", sheet=at), rows) for at, rows in enumerate(_sheet_starts(source))]
    text = head_text(source, encoding)
    if len(re.findall(r"[\x00-\x08]", text[:HEAD_BYTES])) > len(text[:HEAD_BYTES]) / 10:
        raise UserError(f"{source} is not text, a workbook or a parquet file. Save it as CSV in UTF-8.")
    return [_json_start(source, text)] if re.match(r'\s*\[?\s*\{\s*"', text) else _text_starts(text)


def json_objects(source: object, text: str) -> Iterator[tuple[int, dict[str, object]]]:
    """Each object of JSON Lines, with its line."""
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if content.strip():
                yield line, {**json.loads(content)}
        except (ValueError, TypeError, RecursionError):
            raise UserError(f"{source}, line {line}: JSON must have one whole object on each line.") from None


def _json_start(source: Source, text: str) -> tuple[Header, list[Row]]:
    objects = [each for _, each in json_objects(source, text)]
    names = list(dict.fromkeys(name for each in objects for name in each))
    sample = [["" if each.get(name) is None else str(each[name]) for name in names] for each in objects[:HEAD_ROWS]]
    return Header([], [], "json"), list(enumerate([names, *sample]))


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


def _text_starts(text: str) -> list[tuple[Header, list[Row]]]:
    """The first rows under each separator, the one that splits the most lines most finely first."""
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
    find = matcher(cells)
    return [wanted for wanted in expected if find(wanted) is None]


def _named(cells: list[str]) -> list[str]:
    """Headers without padding. A blank one becomes `column 3`, and a repeat becomes `score (2)`."""
    names: dict[str, None] = {}
    counts: dict[str, int] = {}
    for at, cell in enumerate(cells, 1):
        name = base = cell.strip().lstrip("\ufeff") or f"column {at}"
        while name in names:
            counts[base] = counts.get(base, 1) + 1
            name = f"{base} ({counts[base]})"
        names[name] = None
    return list(names)
