"""Turning a table's columns into ids, results, numbers, times and subject lists. Errors name the line."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from pipeline.data import dates
from pipeline.data.headers import describe_missing, find_column
from pipeline.data.tables import LINE
from pipeline.data.time_formats import CALENDAR, ELAPSED, EXCEL, epoch_scale, numeric_format
from pipeline.errors import UserError

Name: TypeAlias = str | Sequence[str]

MISSING = r"(?i)^(|na|n/a|#n/a|#nv|<na>|nan|nat|null|none|\\n|\.|[-\u2013\u2014]+)$"
WHOLE = r"^-?([0-9]+|[1-9][0-9]{0,2}([,\s][0-9]{3})+)([.,]00?)?$"
RESULT_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "correct", "right", "pass", "wahr", "vrai", "verdadero", "✓", "✔"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "incorrect", "wrong", "fail", "falsch", "faux", "falso", "✗", "✘"], "0"),
}
_INVISIBLE = r"[\x00\u200b\ufeff]"
_CELL = "cell"
_WRITTEN = {
    ".": r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$",
}


@dataclass(frozen=True)
class Cells:
    """A frame from `read_table`, or any other, and what to call it in messages.

    Each method takes a header, or a tuple of alternatives, in any case and spacing. Empty cells come back null.
    """

    frame: pl.DataFrame
    source: object
    decimal: Literal[".", ","] | None = None

    def has(self, name: Name) -> bool:
        return find_column(self.frame.columns, name) is not None

    def column(self, name: Name) -> pl.Series:
        """The cells as they are."""
        header = find_column(self.frame.columns, name)
        if header is None:
            raise UserError(describe_missing(self.source, name, [c for c in self.frame.columns if c != LINE]))
        if f"{header} (2)" in self.frame.columns:
            raise UserError(f"{self.source} has two columns named '{header}'. Rename or remove one.")
        return self.frame[header]

    def ids(self, name: Name, *, optional: bool = False) -> pl.Series:
        """Trimmed text. If every id is a whole number, `12.0` is `12` and `NA` is empty; `007` is never `7`.

        In an `optional` column, `NA` and its like are always empty.
        """
        distinct, index = self.factors(name, optional=optional)
        return distinct.gather(index)

    def factors(self, name: Name, *, whole: bool | None = None, optional: bool = False) -> tuple[pl.Series, pl.Series]:
        """`ids` as values, which may repeat, and each row's position in them. `whole` overrides the column's rule."""
        cells = self.column(name)
        distinct, index = factorise(cells if cells.dtype.is_integer() else as_text(cells))
        if cells.dtype.is_integer():
            return distinct.cast(pl.String), index
        return _tidy_ids(distinct, whole, optional), index

    def numbers(self, name: Name) -> pl.Series:
        """Float64. Takes decimal commas, grouped thousands and percentages (`50%` is 0.5)."""
        return self._numbers(self.column(name), {}, "is not a number")

    def scores(self, name: Name) -> pl.Series:
        """Like `numbers`, and TRUE/FALSE, yes/no or correct/incorrect are 1 and 0."""
        return self._numbers(self.column(name), RESULT_WORDS, "is not a result such as 1/0, TRUE/FALSE or yes/no")

    def results(self, name: Name) -> pl.Series:
        """Int8, 1 or 0, from any spelling that `scores` takes."""
        scores = self.scores(name)
        self.refuse(name, (scores != 0) & (scores != 1), "is neither right (1) nor wrong (0)")
        return scores.cast(pl.Int8)

    def subject_lists(self, name: Name) -> pl.Series:
        """List(String), sorted and without repeats, from `[3, 71]`, `3;71`, `3|71` or `3, 71`."""
        lists = pl.List(pl.String)
        return per_distinct(self.list_text(name), lambda text: pl.Series(list(map(split_list, text)), dtype=lists))

    def list_text(self, name: Name) -> pl.Series:
        """The cells of a column of lists, as text for `split_list`."""
        cells = self.column(name)
        if isinstance(cells.dtype, pl.List):
            return cells.cast(pl.List(pl.String)).list.join(";") + ";"
        return as_text(cells)

    def times(
        self, name: Name, format: str | None = None, zone: str = "UTC", setting: str = "time_format"
    ) -> tuple[pl.Series, str]:
        """Float64 seconds, and the format they were read in: since 1970 in UTC, unless that is `elapsed`.

        `format` is `elapsed`, `calendar`, `excel`, `day_first`, `month_first` or a strptime pattern, and messages
        call it `setting`. `zone` is that of stamps which state none.
        """
        cells = self.column(name)
        if cells.dtype == pl.Duration:
            return cells.dt.total_microseconds() / 1e6, ELAPSED
        if format == ELAPSED:
            return self._numbers(cells, {}, "is not a number of elapsed seconds"), ELAPSED
        if cells.dtype.is_temporal():
            return dates.from_temporal(cells, zone), format or CALENDAR
        if "%" not in (format or "") and (cells.dtype.is_numeric() or _mostly_numbers(as_text(cells))):
            return self._numeric_times(name, format, zone, setting)
        distinct, index = factorise(as_text(cells))
        text = _without_missing(distinct)
        try:
            format = format or dates.field_order(text.drop_nulls())
            seconds = dates.from_text(text, format, zone)
        except UserError as error:
            line = self.lines(cells.is_not_null())[0]
            raise UserError(
                f"{self.source}, column '{cells.name}' from line {line}: {error} Set `{setting}`."
            ) from None
        if seconds.null_count() > text.null_count():
            bad = (text.is_not_null() & seconds.is_null()).gather(index)
            self.refuse(name, bad, "is not a date", f"Correct it, or set `{setting}`.")
        return seconds.gather(index).alias(cells.name), format

    def lines(self, rows: pl.Series) -> pl.Series:
        """The line numbers where `rows` is true. A frame that is not from a file counts its rows from 1."""
        return self.frame[LINE].filter(rows) if LINE in self.frame.columns else rows.arg_true() + 1

    def refuse(self, name: Name, rows: pl.Series, problem: str, remedy: str = "") -> None:
        """If any of `rows` is true, raise an error with the first such cell, their count and their lines."""
        if not rows.any():
            return
        cells, lines = self.column(name), self.lines(rows).unique(maintain_order=True)
        value = cells.filter(rows)[0]
        shown = "an empty cell" if value is None else repr(str(value)[:60])
        more = f" {len(lines):,} lines are affected: {describe_lines(lines.head(6).to_list(), len(lines))}."
        where = f"{self.source}, line {lines[0]}, column '{cells.name}'"
        raise UserError(f"{where}: {shown} {problem}.{more if len(lines) > 1 else ''} {remedy}".strip())

    def _numbers(self, cells: pl.Series, words: dict[str, str], problem: str) -> pl.Series:
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            values = cells.cast(pl.Float64).fill_nan(None)
        else:
            text = as_text(cells)
            values = text.cast(pl.Float64, strict=False).fill_nan(None)
            if values.null_count() > text.null_count() or self.decimal == ",":
                values = self._spelled_numbers(text, words, problem)
        self.refuse(cells.name, values.is_infinite(), "is not a finite number")
        return values

    def _spelled_numbers(self, cells: pl.Series, words: dict[str, str], problem: str) -> pl.Series:
        text = per_distinct(cells, lambda distinct: _bare_number(distinct, words))
        digits = text.str.strip_suffix("%")
        fits = {mark: digits.str.contains(pattern) for mark, pattern in _WRITTEN.items()}
        mark = self.decimal or ("," if fits[","].sum() > fits["."].sum() else ".")
        if not self.decimal and fits[","].all() and fits["."].all():
            remedy = 'Set `decimal` to "," or ".".'
            self.refuse(cells.name, digits.str.contains(","), "could hold a decimal comma or thousands", remedy)
        plain = digits.str.replace_all("." if mark == "," else ",", "", literal=True).str.replace(",", ".")
        values = plain.cast(pl.Float64, strict=False)
        self.refuse(cells.name, text.is_not_null() & (values.is_null() | ~fits[mark]), problem)
        return (values / (1 + 99 * text.str.ends_with("%").cast(pl.Float64))).alias(cells.name)

    def _numeric_times(self, name: Name, format: str | None, zone: str, setting: str) -> tuple[pl.Series, str]:
        values = self.numbers(name)
        if values.null_count() == len(values):
            return values, format or ELAPSED
        if format != EXCEL:
            low, middle, high = (values.quantile(share) or 0.0 for share in (0.01, 0.5, 1.0))
            found = numeric_format(low, middle, high)
            if found == EXCEL or (format and found == ELAPSED):
                remedy = f"Set `{setting}` to excel (days since 1900) or elapsed (seconds)."
                self.refuse(name, values.is_not_null(), "could be a spreadsheet date or elapsed time", remedy)
            if found == CALENDAR:
                return values / epoch_scale(middle), format or CALENDAR
            if found != ELAPSED:
                digits = values.cast(pl.Int64).cast(pl.String)
                return Cells(self.frame.with_columns(digits), self.source).times(name, found, zone)[0], CALENDAR
        return (dates.from_serial(values, zone), EXCEL) if format == EXCEL else (values, ELAPSED)


def describe_lines(first: Sequence[int], count: int) -> str:
    return f"line{'s' * (count > 1)} {', '.join(map(str, first))}{', ...' * (count > len(first))}"


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise UserError(f"Column '{cells.name}' holds {cells.dtype} values, where text or numbers are needed.")
    return cells.cast(pl.String)


def per_distinct(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert` applied once to each distinct cell. Nulls stay null."""
    distinct, index = factorise(cells)
    return convert(distinct).gather(index).alias(cells.name)


def factorise(cells: pl.Series, few: int = 64) -> tuple[pl.Series, pl.Series]:
    """The distinct texts or integers, and each cell's position among them. Up to `few` are left as they are."""
    if len(cells) <= few:
        return cells, pl.Series(
            [None if cell is None else at for at, cell in enumerate(cells.to_list())], dtype=pl.UInt32
        )
    if is_small(cells, 4 * len(cells)):
        return _factorise_small(cells.cast(pl.UInt32))
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if cells.dtype == pl.String:
        return distinct, cells.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
    return distinct, cells.replace_strict(distinct, pl.int_range(len(distinct), dtype=pl.UInt32, eager=True))


def is_small(cells: pl.Series, bound: int) -> bool:
    """Whether the cells are integers that can index a table of about `bound` entries."""
    low, high = (cells.min(), cells.max()) if cells.dtype.is_integer() else (None, None)
    return isinstance(low, int) and isinstance(high, int) and 0 <= low <= high < min(bound, 1 << 31)


def _factorise_small(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A table indexed by value is several times faster than hashing."""
    values = cells.drop_nulls().to_numpy()
    present = np.zeros(int(values.max(initial=0)) + 1, bool)
    present[values] = True
    places = pl.Series(cells.name, np.cumsum(present, dtype=np.uint32) - present)
    return pl.Series(cells.name, np.flatnonzero(present)), places.gather(cells)


def split_list(cell: str | None) -> list[str]:
    """The subjects in one cell. Commas separate them only where nothing else does."""
    text = unicodedata.normalize("NFC", cell or "").strip()
    if text[:1] + text[-1:] in ("[]", "{}"):
        text = text[1:-1].strip()
    if re.fullmatch(r"""["'].*["'][\s,;]*""", text):
        parts = [part for _, part in re.findall(r"""(["'])(.*?)\1\s*(?:[,;]\s*|$)""", text)]
    elif re.fullmatch(r"[\d\s]+", text):
        parts = text.split()
    else:
        parts = re.split(r"[;|\n]|~~" if re.search(r"[;|\n]|~~", text) else ",", text)
    return sorted(set(filter(None, map(_tidy_subject, parts))))


@lru_cache(maxsize=1 << 16)
def _tidy_subject(part: str) -> str:
    return "" if re.match(MISSING, part.strip()) else re.sub(r"^(\d+)\.0$", r"\1", part.strip())


def _tidy_ids(distinct: pl.Series, whole: bool | None, optional: bool) -> pl.Series:
    text = pl.col(_CELL).str.normalize("NFC").str.replace_all(_INVISIBLE, "").str.strip_chars()
    missing = text.str.contains(MISSING)
    frame = distinct.to_frame(_CELL)
    if whole is None:
        whole = frame.select((missing | text.str.contains(WHOLE)).all()).item()
    digits = text.str.replace(r"[.,]00?$", "").str.replace_all(r"[,\s]", "")
    tidy = pl.when(text.str.contains(WHOLE)).then(digits).otherwise(text) if whole else text
    return (
        frame.select(pl.when(~missing if whole or optional else text != "").then(tidy)).to_series().alias(distinct.name)
    )


def _without_missing(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    return text.set(text.str.contains(MISSING).fill_null(False), None)


def _bare_number(distinct: pl.Series, words: dict[str, str]) -> pl.Series:
    text = _without_missing(distinct.str.normalize("NFKC")).str.to_lowercase().replace(words)
    return text.str.replace("\u2212", "-").str.replace_all(r"(\d)[ '\u2019](\d{3}|%)", "${1}${2}").str.strip_prefix("'")


def _mostly_numbers(text: pl.Series) -> bool:
    sample = _bare_number(text.drop_nulls().head(200), {}).drop_nulls()
    numeric = sample.str.contains("|".join(_WRITTEN.values()))
    return 2 * numeric.sum() >= len(sample)
