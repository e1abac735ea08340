"""Delimited text. What a file holds decides how it is read, and its size never does.

Text that keeps CSV's rules is scanned in place. Any other is split row by row, which forgives what is unambiguous and
names the line of what is not. Both give the same cells and line numbers.
"""

import csv
import mmap
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.config.text import decode
from pipeline.errors import UserError
from pipeline.tables.headers import HEAD_BYTES, LINE, Header, Row, split_rows
from pipeline.tables.time_formats import iso_pattern

if TYPE_CHECKING:
    from pipeline.tables.notes import Notes

_END = "__end__"
_BLOCK = 1 << 22
# polars notices a row with too many cells only when it reads every column.
_EVERY_COLUMN = pl.QueryOptFlags(projection_pushdown=False)


def scan(
    file: Path | bytes, header: Header, keep: list[str], whole: Collection[str], stamps: Collection[str]
) -> pl.DataFrame | None:
    """The columns `keep` of regular UTF-8 text, or None if it is not that."""
    continued = _continued_lines(file, header.separator)
    if continued is None:
        return None
    text = {name: pl.nth(header.places[name] + 1) for name in keep}
    for integers in (pl.Int32, pl.Int64, None) if whole or stamps else (None,):
        columns = {name: _tidy(cell, len(continued) > 0) for name, cell in text.items()}
        for name in keep if integers and not len(continued) else ():
            wanted = integers if name in whole else None
            if (wanted or name in stamps) and (
                typed := _compact(text[name], header.values(name), wanted, name in stamps)
            ) is not None:
                columns[name] = typed
        try:
            query = _scan(file, header).select(*(cell.alias(name) for name, cell in columns.items()), LINE)
            frame = query.collect(optimizations=_EVERY_COLUMN)
        except pl.exceptions.InvalidOperationError:
            continue
        except pl.exceptions.PolarsError:
            break
        return _renumbered(frame, continued[continued > header.line], header) if len(continued) else frame
    return None


def _scan(file: Path | bytes, header: Header) -> pl.LazyFrame:
    return pl.scan_csv(
        file,
        has_header=False,
        skip_lines=header.line,
        separator=header.separator,
        schema={f"column_{at}": pl.String for at in range(len(header.names))},
        row_index_name=LINE,
        row_index_offset=header.line + 1,
        glob=False,
    )


def _continued_lines(file: Path | bytes, separator: str) -> Array | None:
    """The lines that start inside a quoted cell, or None unless every quotation mark opens or closes a cell."""
    if isinstance(file, Path):
        with file.open("rb") as stream:
            content: bytes | mmap.mmap = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    else:
        content = file
    if b"\0" in content[:HEAD_BYTES] or re.search(rb"\r[^\n]", content[:HEAD_BYTES]):
        return None
    if content.find(b'"') < 0:
        return np.zeros(0, np.int64)
    data, start = np.frombuffer(content, np.uint8), 3 * (content[:3] == b"\xef\xbb\xbf")
    edge = np.isin(np.arange(256), list(f'{separator}"\r\n'.encode()))
    continued, inside, line = [], 0, 1
    for at in range(0, len(data), _BLOCK):
        quotes, ends = (np.flatnonzero(data[at : at + _BLOCK] == ord(mark)) + at for mark in '"\n')
        opening, closing = quotes[inside::2], quotes[1 - inside :: 2]
        if not (edge[data[opening[opening > start] - 1]].all() and edge[data.take(closing + 1, mode="clip")].all()):
            return None
        continued.append(line + 1 + np.flatnonzero((np.searchsorted(quotes, ends) + inside) % 2))
        inside, line = (inside + len(quotes)) % 2, line + len(ends)
    return None if inside else np.concatenate(continued)


def _renumbered(frame: pl.DataFrame, continued: Array, header: Header) -> pl.DataFrame | None:
    """Rows with the lines that they start on. A cell that may have swallowed rows needs a closer look."""
    swallowed = rf"\n([^\n\{header.separator}]*\{header.separator}){{{min(len(header.names) - 1, 3)}}}"
    if any(column.str.contains(swallowed).any() for column in frame.drop(LINE)):
        return None
    lines = np.arange(header.line + 1, header.line + 1 + frame.height + len(continued))
    return frame.with_columns(pl.Series(LINE, np.setdiff1d(lines, continued)[: frame.height], pl.UInt32))


def _tidy(cell: pl.Expr, multiline: bool) -> pl.Expr:
    text = (cell.str.replace_all("\r\n", "\n", literal=True) if multiline else cell).str.strip_chars_start(" ")
    return pl.when(text != "").then(text)


def _compact(cell: pl.Expr, sample: list[str], integers: type[pl.DataType] | None, stamp: bool) -> pl.Expr | None:
    """The column as integers or datetimes where the sample allows. It raises on a cell that this would alter."""
    if stamp and sample and (pattern := iso_pattern(sample[0])):
        return cell.str.to_datetime(pattern, cache=False)
    if integers and all(re.fullmatch(r"(0|[1-9]\d{0,17})(\.0)?", value) for value in sample):
        digits, long = cell.str.strip_suffix(".0"), any(float(value) > 1e9 for value in sample)
        padded = (digits < "1") & (digits != "0")
        return pl.when(padded).then(pl.lit("not plain")).otherwise(digits).cast(pl.Int64 if long else integers)
    return None


def split(source: object, data: bytes, header: Header, encoding: str | None, notes: "Notes | None") -> Iterator[Row]:
    """The rows under the header, each with the line that it starts on."""
    text = decode(data, encoding)
    lines = re.split(r"\r\n?|\n", text)
    if notes is not None and not encoding and text == data.decode("cp1252", "replace"):
        _note_encoding(lines, notes)
    width, separator = len(header.names), header.separator
    body = (line for line in lines[header.line :] if line)
    if separator == "\t" and all(line.rstrip("\t").count("\t") < width <= line.count("\t") + 1 for line in body):
        # Many programs write tab-separated text with no quoting, so a quotation mark may be just text.
        yield from ((at, list(map(_unquoted, line.split("\t")))) for at, line in enumerate(lines, 1))
        return
    start, doubtful = header.line + 1, []
    for end, cells in split_rows("\n".join([*lines[header.line :], _END]), separator):
        end += header.line
        if end > len(lines) and cells == [_END]:
            break
        if end > start:
            _check_closed(source, start, lines[start - 1 : end], separator)
            doubtful += [start] * all(line.count(separator) == width - 1 for line in lines[start - 1 : end])
        yield start, cells
        start = end + 1
    if notes is not None:
        notes.add("Quoted cells that take in lines which look like rows, read as one cell", pl.Series(doubtful))


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _check_closed(source: object, start: int, lines: list[str], separator: str) -> None:
    """A row may run over several lines only if its quoting is exact."""
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise UserError(
            f"{source}, line {start}: a quotation mark is never closed, so the next lines would be read as part of its "
            "cell. Close or remove it."
        ) from None


def _note_encoding(lines: list[str], notes: "Notes") -> None:
    if odd := [at for at, line in enumerate(lines, 1) if not line.isascii()]:
        word = re.findall(r"\w{0,20}[^\x00-\x7f]\w{0,20}", lines[odd[0] - 1])[0]
        notes.add(
            f"Lines that are not UTF-8, read as Windows-1252 (if {word!r} is wrong, set `encoding`)", pl.Series(odd)
        )
