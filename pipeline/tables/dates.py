"""Dates as people write them, to seconds since 1970 in UTC. A cell that is no date comes back null."""

import numpy as np
import polars as pl

from pipeline.errors import UserError
from pipeline.tables.time_formats import CALENDAR, DAY_FIRST, MONTH_FIRST, iso_pattern

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# Abbreviations with several meanings, such as CST and IST, are left out.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10}
_ZONES |= {"aedt": 11, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_CLOCK = (
    r"(?:^|[\st,])(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,:]\d+)?))?\s*(?:(?<half>[ap])\.?m\.?)?\s*"
    rf"(?<zone>{'|'.join(_ZONES)})?\s*(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?(?:\s*\(.*\))?(?:\s|$)"
)
_FILLER = r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of)\b"
_DATE = r"^\W*(?<a>\d+|[a-z]+)\W+(?<b>\d+|[a-z]+)\W+(?<c>\d+)\W*$"
_SERIAL_1970 = 25_569


def from_epoch(ticks: pl.Series, per_second: float) -> pl.Series:
    """By way of whole microseconds and an exact division, so that one instant in any unit gives the same float."""
    seconds = np.rint(ticks.to_numpy() * (1e6 / per_second))
    seconds /= 1e6
    return pl.Series(ticks.name, seconds, nan_to_null=True)


def from_temporal(cells: pl.Series, zone: str) -> pl.Series:
    stamps = cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells
    if not isinstance(stamps.dtype, pl.Datetime):
        raise UserError(f"Column '{cells.name}' holds times of day with no date.")
    per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[stamps.dtype.time_unit]
    if stamps.dtype.time_zone is None and zone != "UTC":
        stamps = _localised(stamps, zone)
    return from_epoch(stamps.to_physical(), per_second)


def from_serial(days: pl.Series, zone: str) -> pl.Series:
    """Spreadsheet day numbers, to the second: they are seldom saved with the digits for more."""
    return from_temporal((((days - _SERIAL_1970) * 86_400).round() * 1e6).cast(pl.Int64).cast(pl.Datetime("us")), zone)


def from_text(text: pl.Series, format: str, zone: str) -> pl.Series:
    if "%" in format:
        try:
            seconds = from_temporal(text.str.to_datetime(format, strict=False), zone)
        except pl.exceptions.PolarsError as error:
            raise UserError(f"{format!r} is not a usable pattern ({error}).") from None
        skipped = seconds.is_not_null() | ~text.str.contains(r"^\d{4}-\d\d-\d\d")
        return (
            seconds
            if skipped.all()
            else seconds.fill_null(from_text(text.set(skipped.fill_null(True), None), CALENDAR, zone))
        )
    if pattern := iso_pattern(str(text.drop_nulls().first())):
        stamps = text.str.to_datetime(pattern, strict=False)
        if stamps.null_count() == text.null_count():
            return from_temporal(stamps, zone)
    parts = _parts(text).select(local=_local(format), offset=_offset())
    stated = from_temporal(parts["local"], "UTC") - parts["offset"]
    return stated.fill_null(from_temporal(parts["local"], zone))


def field_order(text: pl.Series) -> str:
    """Whether dates like 03/04/2020 put the day or the month first, going by those that can be read only one way."""
    text = text.filter(~text.str.contains(r"^\d{4}\D"))
    if text.is_empty():
        return CALENDAR
    a, b = (pl.col(name).cast(pl.Int32, strict=False) for name in "ab")
    numeric = _parts(text).select(text=text, a=a, b=b).drop_nulls().filter(pl.col("a") != pl.col("b"))
    if numeric.is_empty():
        return CALENDAR
    day_first, month_first = (numeric.filter(pl.col(name).is_between(13, 31))["text"] for name in "ab")
    if day_first.is_empty() != month_first.is_empty():
        return MONTH_FIRST if day_first.is_empty() else DAY_FIRST
    if day_first.is_empty():
        problem = f"dates such as {numeric['text'][0]!r} could have the day or the month first"
    else:
        problem = f"{day_first[0]!r} has the day first, but {month_first[0]!r} has the month first"
    raise UserError(f"{problem}. The format is {DAY_FIRST} or {MONTH_FIRST}.")


def _localised(stamps: pl.Series, zone: str) -> pl.Series:
    """A clock time that happened twice is taken as the first, and one that was skipped as an hour later."""
    times = (stamps, stamps.dt.offset_by("1h"))
    exact, later = (each.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null") for each in times)
    return exact.fill_null(later)


def _parts(text: pl.Series) -> pl.DataFrame:
    """The three fields of each date, and those of its clock time."""
    text = text.str.normalize("NFKC").str.to_lowercase()
    date = text.str.replace(_CLOCK, " ").str.replace_all(_FILLER, " ").str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
    return date.str.extract_groups(_DATE).struct.unnest().hstack(text.str.extract_groups(_CLOCK).struct.unnest())


def _local(format: str) -> pl.Expr:
    a, b, c = (pl.col(name).cast(pl.Int32, strict=False) for name in "abc")
    months = {name: number for number, name in enumerate(_MONTHS, 1)}
    named_a, named_b = (pl.col(name).str.head(3).replace_strict(months, default=None) for name in "ab")
    year_first = pl.col("a").str.contains(r"^\d{4}$")
    month_first = named_a.is_not_null() | (named_b.is_null() & (format == MONTH_FIRST))
    undecided = ~year_first & (a != b) & (a <= 12) & (b <= 12) & (format not in (DAY_FIRST, MONTH_FIRST))
    month_first |= named_b.is_null() & (b > 12).fill_null(False) & (format != DAY_FIRST)
    year = pl.when(year_first).then(a).when(c < 69).then(c + 2000).when(c < 100).then(c + 1900).otherwise(c)
    month = pl.when(month_first & ~year_first).then(pl.coalesce(named_a, a)).otherwise(pl.coalesce(named_b, b))
    day = pl.when(undecided).then(None).when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Datetime("us")) + pl.duration(microseconds=(_clock() * 1e6).round().cast(pl.Int64))


def _clock() -> pl.Expr:
    hour, minute = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute"))
    second = pl.col("second").str.replace("[,:]", ".").cast(pl.Float64).fill_null(0)
    valid = (hour < 24) & (minute < 60) & (second < 61)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "p"))
    return pl.when(valid).then(hour * 3600 + minute * 60 + second)


def _offset() -> pl.Expr:
    size = pl.col("hours").cast(pl.Int64) * 3600 + pl.col("minutes").cast(pl.Int64).fill_null(0) * 60
    named = pl.col("zone").replace_strict(_ZONES, default=None, return_dtype=pl.Int64) * 3600
    return pl.coalesce(pl.when(pl.col("sign") == "-").then(-size).otherwise(size), named)
