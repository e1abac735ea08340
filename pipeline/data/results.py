"""What a result's cell means: right, wrong, partly right, or no answer at all."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from pipeline.data.settings import Reading
from pipeline.tables.cells import NOT_A_RESULT, Cells, as_text
from pipeline.tables.factors import factorise
from pipeline.tables.notes import Notes

_NO_ANSWER = "If it means that no answer was given, list it under `no_answer`."


def among(cells: pl.Series, codes: Collection[str]) -> pl.Series:
    """Which cells hold one of `codes`, whatever their case and padding. `9.0` is `9`, and a blank is the empty code."""
    wanted = set(map(_plain, codes))
    distinct, index = factorise(cells if cells.dtype.is_integer() else as_text(cells))
    found = pl.Series([cell is not None and _plain(str(cell)) in wanted for cell in distinct], dtype=pl.Boolean)
    return found.gather(index).fill_null("" in wanted)


def _plain(code: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", code.strip().casefold())


def find_omissions(cells: Cells, roles: Mapping[str, str], codes: Collection[str]) -> tuple[Cells, pl.Series]:
    """The table with the codes for no answer blanked, and the rows that had one. A blank counts in the result only."""
    omitted = pl.repeat(False, cells.frame.height, eager=True)
    for header in [roles[role] for role in ("correct", "option") if role in roles]:
        column = cells.column(header)
        found = among(column, codes)
        cells, omitted = _blanked(cells, column, found), omitted | found
        codes = [code for code in codes if code.strip()]
    return cells, omitted


def read_credit(cells: Cells, roles: Mapping[str, str], reading: Reading, notes: Notes) -> tuple[pl.Series, pl.Series]:
    """Each row's result as Int8, and its score: a share of the question's maximum, if that is known."""
    header, mark = roles["correct"], reading.pass_mark
    mapped = []
    for code, value in reading.results.items():
        found = among(cells.column(header), [code])
        cells = _blanked(cells, cells.column(header), found)
        mapped.append(pl.when(found).then(pl.lit(value, pl.Float64)))
    points = cells.scores(header, f"{NOT_A_RESULT}. {_NO_ANSWER} Otherwise give its score under `results`")
    points = scores = pl.select(pl.coalesce(*mapped, points)).to_series() if mapped else points
    most = cells.numbers(roles["out_of"]) if "out_of" in roles else None
    if most is not None:
        scores = points / most.fill_null(1).clip(0).replace(0, None)
    if mark is None and (partial := (scores != 0) & (scores != 1)).any():
        remedy = f"{_NO_ANSWER} If it is a score, set `pass_mark` to the lowest that counts as correct."
        beyond = (scores < 0) | ((scores > 1) if most is None else (scores > 1) & most.is_null())
        cells.refuse(header, beyond, "is not a result from 0 to 1", remedy)
        notes.add("Partial credit counted as wrong (see `pass_mark`)", cells.lines(partial & (scores < 1)))
        notes.add("Scores above the maximum, counted as right (see `no_answer`)", cells.lines(scores > 1))
    passed = scores >= 1 if mark is None else (scores if mark < 1 else points) >= mark
    return passed.cast(pl.Int8), scores


def _blanked(cells: Cells, column: pl.Series, rows: pl.Series) -> Cells:
    if not rows.any():
        return cells
    kept = pl.select(pl.when(~rows).then(column).alias(column.name)).to_series()
    return replace(cells, frame=cells.frame.with_columns(kept))
