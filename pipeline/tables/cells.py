"""Turning a table's columns into ids, results, numbers and times. Errors name the line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import polars as pl

from pipeline.errors import UserError
from pipeline.tables import dates
from pipeline.tables.factors import factorise
from pipeline.tables.frames import Origin
from pipeline.tables.headers import describe_missing, matcher, may_group_with_points
from pipeline.tables.reading import LINE
from pipeline.tables.time_formats import (
    CALENDAR,
    ELAPSED,
    ELAPSED_MS,
    EPOCH,
    EXCEL,
    SCALES,
    epoch_scale,
    numeric_format,
)

Name: TypeAlias = str | Sequence[str]

MISSING = r"(?i)^(|na|n/a|#n/a|#nv|<na>|nan|nat|null|none|\\n|\.|[-\u2013\u2014]+)$"
WHOLE = r"^-?([0-9]+|[1-9][0-9]{0,2}([,\s][0-9]{3})+)([.,]00?)?$"
RESULT_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "correct", "right", "pass", "wahr", "vrai", "verdadero", "✓", "✔"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "incorrect", "wrong", "fail", "falsch", "faux", "falso", "✗", "✘"], "0"),
}
NOT_A_RESULT = "is not a result such as 1/0, TRUE/FALSE or yes/no"
_INVISIBLE = r"[\x00\u200b\ufeff]"
_CELL = "cell"
# In a table made of several files, line 7 of the second is numbered 2 * PER_FILE + 7.
PER_FILE = 10**10
_GROUPED = r"^\s*[-+]?([1-9]\d{0,2}(\.\d{3})?|0|[^\d]*)\s*$"
_WRITTEN = {
    ".": r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$",
}


@dataclass(frozen=True)
class Cells:
    """A frame from `read_table`, or any other, and what to call it in messages.

    Each method takes a header, or a tuple of alternatives, in any case and spacing. Empty cells come back null.
    In a table that was reshaped, `headers` maps a column to the one that holds each of its cells' own header.
    """

    frame: pl.DataFrame
    source: object
    decimal: Literal[".", ","] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def find(self) -> Callable[[Name], str | None]:
        return matcher(self.frame.columns)

    def has(self, name: Name) -> bool:
        return self.find(name) is not None

    def column(self, name: Name) -> pl.Series:
        """The cells as they are."""
        header = self.find(name)
        if header is None:
            raise UserError(describe_missing(self.source, name, [c for c in self.frame.columns if c != LINE]))
        if self.find(f"{header} (2)") == f"{header} (2)":
            raise UserError(f"{self.source} has two columns named '{header}'. Rename or remove one.")
        return self.frame[header]

    def ids(self, name: Name, *, optional: bool = False) -> pl.Series:
        """Trimmed text. Among whole numbers, `12.0` is `12` and `NA` is empty; `007` is never `7`.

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

    def scores(self, name: Name, problem: str = NOT_A_RESULT) -> pl.Series:
        """Like `numbers`, and TRUE/FALSE, yes/no or correct/incorrect are 1 and 0."""
        return self._numbers(self.column(name), RESULT_WORDS, problem)

    def results(self, name: Name) -> pl.Series:
        """Int8, 1 or 0, from any spelling that `scores` takes."""
        scores = self.scores(name)
        self.refuse(name, (scores != 0) & (scores != 1), "is neither right (1) nor wrong (0)")
        return scores.cast(pl.Int8)

    def times(
        self, name: Name, format: str | None = None, zone: str = "UTC", setting: str = "time_format"
    ) -> tuple[pl.Series, str]:
        """Float64 seconds, and the format they were read in: since 1970 in UTC, unless that is `elapsed`.

        `format` is a named format or a strptime pattern, and messages call it `setting`.
        `zone` is that of stamps which state none.
        """
        cells = self.column(name)
        if cells.dtype == pl.Duration:
            return cells.dt.total_microseconds() / 1e6, ELAPSED
        if format in (ELAPSED, ELAPSED_MS):
            ticks = self._numbers(cells, {}, "is not a number of elapsed seconds")
            return (ticks if format == ELAPSED else ticks / 1000), format
        if cells.dtype.is_temporal():
            return dates.from_temporal(cells, zone), format or CALENDAR
        if "%" not in (format or "") and (cells.dtype.is_numeric() or _mostly_numbers(as_text(cells))):
            return self._numeric_times(name, format, zone, setting)
        distinct, index = factorise(as_text(cells))
        text = _without_missing(distinct)
        try:
            format = format if format and format != CALENDAR else dates.field_order(text.drop_nulls())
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

    def place(self, line: int) -> str:
        """The file and the line. A table made of several files has a list of them as its `source`."""
        file, line = divmod(line, PER_FILE)
        return f"{self.source[file - 1] if isinstance(self.source, Sequence) and file else self.source}, line {line}"

    def refuse(self, name: Name, rows: pl.Series, problem: str, remedy: str = "") -> None:
        """If any of `rows` is true, raise an error with the first such cell, their count and their lines."""
        if not rows.any():
            return
        cells, lines = self.column(name), self.lines(rows).unique(maintain_order=True)
        value = cells.filter(rows)[0]
        shown = "an empty cell" if value is None else repr(str(value)[:60])
        more = f" {len(lines):,} lines are affected: {describe_lines(lines.head(6).to_list(), len(lines))}."
        more = more.replace("....", "...")
        header = self.frame[self.headers[cells.name]].filter(rows)[0] if cells.name in self.headers else cells.name
        where = f"{self.place(lines[0])}, column '{header}'"
        raise UserError(f"{where}: {shown} {problem}.{more if len(lines) > 1 else ''} {remedy}".strip())

    def refuse_points(self, name: Name) -> None:
        """Ask for the decimal mark if a column has only numbers like 999 and 1.234."""
        if not self.decimal and self.column(name).dtype == pl.String and _only_grouped(self.column(name)):
            points = self.column(name).str.contains(r"\d\.")
            self.refuse(name, points, "could hold a decimal point or thousands", 'Set `decimal` to "." or ",".')

    @property
    def _tables(self) -> list[Origin]:
        sources = self.source if isinstance(self.source, list) else [self.source]
        return [source for source in sources if isinstance(source, Origin)]

    def _numbers(self, cells: pl.Series, words: dict[str, str], problem: str) -> pl.Series:
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            values = cells.cast(pl.Float64).fill_nan(None)
        else:
            text = as_text(cells)
            if not self.decimal and _only_grouped(text) and any(map(may_group_with_points, self._tables)):
                self.refuse_points(cells.name)
            values = text.cast(pl.Float64, strict=False).fill_nan(None)
            if values.null_count() > text.null_count() or self.decimal == ",":
                values = self._spelled_numbers(text, words, problem)
        self.refuse(cells.name, values.is_infinite(), "is not a finite number")
        return values

    def _spelled_numbers(self, cells: pl.Series, words: dict[str, str], problem: str) -> pl.Series:
        distinct, index = factorise(cells)
        text = _bare_number(distinct, words)
        digits = text.str.strip_suffix("%")
        fits = {mark: digits.str.contains(pattern) for mark, pattern in _WRITTEN.items()}
        mark = self.decimal or ("," if fits[","].sum() > fits["."].sum() else ".")
        if not self.decimal and fits[","].all() and fits["."].all():
            commas = digits.str.contains(",").gather(index)
            self.refuse(cells.name, commas, "could hold a decimal comma or thousands", 'Set `decimal` to "," or ".".')
        plain = digits.str.replace_all("." if mark == "," else ",", "", literal=True).str.replace(",", ".")
        values = plain.cast(pl.Float64, strict=False)
        self.refuse(cells.name, (text.is_not_null() & (values.is_null() | ~fits[mark])).gather(index), problem)
        return (values / (1 + 99 * text.str.ends_with("%").cast(pl.Float64))).gather(index).alias(cells.name)

    def _numeric_times(self, name: Name, format: str | None, zone: str, setting: str) -> tuple[pl.Series, str]:
        values = self.numbers(name)
        if values.null_count() == len(values):
            return values, format or ELAPSED
        if format != EXCEL:
            low, middle, high = (values.quantile(share) or 0.0 for share in (0.01, 0.5, 1.0))
            found = numeric_format(low, middle, high)
            self._refuse_other_units(name, values, epoch_scale(middle), found == CALENDAR, setting)
            if found == EXCEL or (format and found == ELAPSED):
                remedy = f"Set `{setting}` to excel (days since 1900) or elapsed (seconds)."
                problem = "could be a spreadsheet date or elapsed time" if found == EXCEL else "is not a date"
                self.refuse(name, values.is_not_null(), problem, remedy)
            if found == CALENDAR:
                return dates.from_epoch(values, epoch_scale(middle)), format or CALENDAR
            if found != ELAPSED:
                digits = values.cast(pl.Int64).cast(pl.String)
                return Cells(self.frame.with_columns(digits), self.source).times(name, found, zone)[0], CALENDAR
        return (dates.from_serial(values, zone), EXCEL) if format == EXCEL else (values, ELAPSED)

    def _refuse_other_units(self, name: Name, values: pl.Series, scale: float, dated: bool, setting: str) -> None:
        """Among epoch times, one in another unit would be taken for a date thousands of years away."""
        if not scale or (usual := values.is_between(EPOCH[0] * scale / 2, EPOCH[1] * scale * 2)).all():
            return
        epochs = sum(values.is_between(EPOCH[0] * each, EPOCH[1] * each).sum() for each in SCALES)
        if dated or 10 * epochs > 9 * (values != 0).sum():
            remedy = f"Write every time in one unit, or set `{setting}` to elapsed if they are not dates."
            self.refuse(
                name, ~usual, f"is not an epoch time like the others, such as {values.filter(usual)[0]:.0f}", remedy
            )


def describe_lines(first: Sequence[int], count: int) -> str:
    shown = (f"{line % PER_FILE} of file {line // PER_FILE}" if line > PER_FILE else str(line) for line in first)
    return f"line{'s' * (count > 1)} {', '.join(shown)}{', ...' * (count > len(first))}"


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise UserError(f"Column '{cells.name}' holds {cells.dtype} values, where text or numbers are needed.")
    return cells.cast(pl.String)


def _tidy_ids(distinct: pl.Series, whole: bool | None, optional: bool) -> pl.Series:
    text = pl.col(_CELL).str.normalize("NFC").str.replace_all(_INVISIBLE, "").str.strip_chars()
    missing = text.str.contains(MISSING)
    frame = distinct.to_frame(_CELL)
    digits = text.str.replace(r"[.,]00?$", "").str.replace_all(r"[,\s]", "")
    if whole is None:
        # Odd ids must not make two students of `1` and `1.0`.
        share = text.filter(~missing).unique().str.contains(WHOLE).mean().fill_null(1)
        twins = digits.filter(text.str.contains(WHOLE)).n_unique() < text.filter(text.str.contains(WHOLE)).n_unique()
        whole = frame.select((share >= 0.9) | twins).item()
    tidy = pl.when(text.str.contains(WHOLE)).then(digits).otherwise(text) if whole else text
    return (
        frame.select(pl.when(~missing if whole or optional else text != "").then(tidy)).to_series().alias(distinct.name)
    )


def _only_grouped(text: pl.Series) -> bool:
    """Whether each point comes once in its number, before three digits."""
    return (
        all(part.str.contains(_GROUPED).all() for part in (text.head(200), text)) and text.str.contains(r"\d\.").any()
    )


def _without_missing(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    return text.set(text.str.contains(MISSING).fill_null(False), None)


def _bare_number(distinct: pl.Series, words: dict[str, str]) -> pl.Series:
    text = _without_missing(distinct.str.normalize("NFKC")).str.to_lowercase().replace(words)
    return text.str.replace("\u2212", "-").str.replace_all(r"\b[ '\u2019](\d{3}|%)", "${1}").str.strip_prefix("'")


def _mostly_numbers(text: pl.Series) -> bool:
    sample = _bare_number(text.drop_nulls().head(200), {}).drop_nulls()
    numeric = sample.str.contains("|".join(_WRITTEN.values()))
    return 2 * numeric.sum() >= len(sample)
