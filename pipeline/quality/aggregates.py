"""Reading a table with a row of totals for each question."""

import re

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.coding import natural_order
from pipeline.data.roles import USUAL_NAMES
from pipeline.quality import columns
from pipeline.quality.evidence import Evidence
from pipeline.tables.archives import Source
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.headers import simplify
from pipeline.tables.questions import one_row_each
from pipeline.tables.reading import read_table

_OPTION_COUNT = r"(?:n|count|num)(?:option|opt|answer|choice)?(\d{1,2}|[a-j])"
_CONFIDENCE_COUNT = r"nconf(?:idence)?(\d+)"
_GROUPED = r"^\s*[1-9]\d{0,2}([.,]\d{3})+\s*$"
_MOST_ANSWERS = 1e12


def read_aggregates(source: Source) -> Evidence:
    cells = Cells(read_table(source, [columns.QUESTION, columns.ANSWERS, columns.CORRECT + columns.SHARE]), source)
    cells, ids = one_row_each(cells, columns.QUESTION)
    answers = _counts(cells, columns.ANSWERS)
    signals = {"answers": answers, "correct": _correct(cells, answers), **_confidence(cells)}
    if cells.has(columns.CORRELATION):
        signals["correlation"] = cells.numbers(columns.CORRELATION)
        cells.refuse(columns.CORRELATION, signals["correlation"].abs() > 1, "is not a correlation, from -1 to 1")
    table = pl.DataFrame({"question": ids, **signals})
    headers = _matching(cells, _OPTION_COUNT)
    options = [option.upper() for option in headers]
    chosen = np.array([_counts(cells, name, 0) for name in headers.values()], int).reshape(-1, len(ids)).T
    cells.refuse(columns.ANSWERS, answers < pl.Series(chosen.sum(axis=1)), "is less than the options' counts together")
    key = _keys(cells, options, chosen, table["correct"].to_numpy())
    places = {question: place for place, question in enumerate(ids)}
    order = [places[question] for question in natural_order(ids)]
    no_bands = np.zeros((*chosen.shape, 0), int)
    return Evidence(table[order], np.array(options, str), chosen[order], key[order], no_bands, np.zeros(0))


def _matching(cells: Cells, pattern: str) -> dict[str, str]:
    """The headers that fit `pattern`, by what its group caught."""
    headers = {found[1]: name for name in cells.frame.columns if (found := re.fullmatch(pattern, simplify(name)))}
    return {caught: headers[caught] for caught in natural_order(headers)}


def _counts(cells: Cells, name: str | tuple[str, ...], blank: int | None = None) -> pl.Series:
    """A count has no decimals, so `1,200` and `1.200` are both twelve hundred, unless every cell ends in `.000`."""
    text = as_text(cells.column(name))
    grouped = text.str.contains(_GROUPED) & (not text.str.contains(r"[.,]000\s*$").all())
    plain = text.str.replace_all("[.,]", "").zip_with(grouped.fill_null(False), text)
    counts = Cells(cells.frame.with_columns(plain), cells.source).numbers(name)
    counts = counts if blank is None else counts.fill_null(blank)
    unfit = ~counts.is_between(0, _MOST_ANSWERS) | (counts != counts.floor())
    cells.refuse(name, unfit.fill_null(True), "is not a count", "Give a whole number, 0 or more.")
    return counts.cast(pl.Int64)


def _correct(cells: Cells, answers: pl.Series) -> pl.Series:
    if cells.has(columns.CORRECT):
        correct = _counts(cells, columns.CORRECT)
        cells.refuse(columns.CORRECT, correct > answers, "is more than the question's answers")
        return correct
    share = cells.numbers(columns.SHARE)
    unfit = (~share.is_between(0, 1)).fill_null(True) & (answers > 0)
    cells.refuse(columns.SHARE, unfit, "is not a share", "Give it from 0 to 1, or with a % sign.")
    return (share.fill_null(0) * answers).round().cast(pl.Int64)


def _confidence(cells: Cells) -> dict[str, pl.Series]:
    """From a column of means, or from counts of each level such as `n_conf_75`."""
    found = {}
    if headers := _matching(cells, _CONFIDENCE_COUNT):
        counts = np.array([_counts(cells, name, 0) for name in headers.values()])
        totals = counts.sum(axis=0)
        mean = np.array(list(headers), float) @ counts / np.where(totals, totals, np.nan)
        found = {"confidence": pl.Series(mean, nan_to_null=True), "confidence_answers": pl.Series(totals)}
    elif cells.has(columns.CONFIDENCE_ANSWERS):
        found["confidence_answers"] = _counts(cells, columns.CONFIDENCE_ANSWERS, 0)
    return found | ({"confidence": cells.numbers(columns.CONFIDENCE)} if cells.has(columns.CONFIDENCE) else {})


def _keys(cells: Cells, options: list[str], chosen: Array, correct: Array) -> Array:
    """The stated keys, or else an option that was chosen as often as the question was answered right."""
    if not options:
        return np.full(len(correct), -1)
    fits = chosen == correct[:, None]
    keys = np.where(fits.any(axis=1), fits.argmax(axis=1), -1)
    if not cells.has(USUAL_NAMES["key"]):
        return keys
    stated = cells.ids(USUAL_NAMES["key"], optional=True).str.to_uppercase()
    cells.refuse(USUAL_NAMES["key"], ~stated.is_in(options), f"is not one of the options {', '.join(options)}")
    return np.array([fitting if key is None else options.index(key) for key, fitting in zip(stated, keys, strict=True)])
