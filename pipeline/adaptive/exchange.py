"""A bank as the a, b, c table that other programs read and write."""

from pathlib import Path

import polars as pl

from pipeline.adaptive.bank import REVERSED, Bank, usage_beside
from pipeline.adaptive.building import ERRORS, PARAMETERS, as_bank, bank_table
from pipeline.data.roles import USUAL_NAMES
from pipeline.errors import UserError
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.headers import find_column
from pipeline.tables.questions import one_row_each
from pipeline.tables.reading import LINE, read_table

_QUESTION = (*USUAL_NAMES["question"], "id", "name", "column 1")
_A, _B = ("a", "discrimination", "slope", "a1", "dscrmn"), ("b", "difficulty", "location", "b1", "dffclt")
_C = ("c", "guess", "guessing", "g", "lower_asymptote", "pseudo_guessing", "gussng")
_UPPER, _EXTRAS = ("u", "d", "upper_asymptote"), ("flag", "flags", "answers", "p_correct", "b_error")
_SHORT = dict(zip([*PARAMETERS, *ERRORS], ["a", "b", "c", "a_error", "b_error", "c_error"], strict=True))
_DEFUSED = r"^'([=+\-@])"
_STEEPEST, _FARTHEST = 50, 1e6
_HARDEST_TYPICAL = 7


def open_bank(path: str | Path) -> Bank:
    """A bank's own .npz file, or a table."""
    return Bank.load(path) if Path(path).suffix.lower() == ".npz" else read_abc(path)


def abc_table(bank: Bank, scale: float = 1.0) -> pl.DataFrame:
    """For a program whose curve is c + (1 - c) / (1 + exp(-scale * a * (ability - b)))."""
    table = flat(bank_table(bank)).select("question", *_SHORT, "answers", "p_correct", "flag", "subjects")
    return table.rename(_SHORT).with_columns(pl.col("a", "a_error") / scale)


def flat(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col("subjects").list.join("; ").replace("", None))


def read_abc(path: str | Path, scale: float = 1.0) -> Bank:
    """Only `b` is needed: without the others, `a` is 1, `c` is 0 and questions are numbered from 1."""
    if not (path := Path(path)).is_file():
        raise UserError(f"There is no question bank at {path}.")
    cells = Cells(read_table(path, [_B]), path)
    _refuse_other_models(cells)
    cells, ids = _identified(cells)
    a, b, c = _given(cells, _A, 1), _given(cells, _B, None), _given(cells, _C, 0).fill_null(0)
    cells.refuse(_A, (a.abs() > _STEEPEST).fill_null(True) | (a == 0), "is not a discrimination")
    cells.refuse(_B, (b.abs() > _FARTHEST).fill_null(True), "is not a difficulty")
    cells.refuse(_C, (c < 0) | (c >= 1), "is not a chance of guessing, from 0 to below 1")
    if b.abs().to_frame().median().item() > _HARDEST_TYPICAL:
        raise UserError(f"{path}: the difficulties are not on a scale where ability has mean 0 and deviation 1.")
    flag, subjects = _text(cells, ("flag", "flags")), _text(cells, USUAL_NAMES["subjects"])
    unflagged = (a < 0) & flag.is_null()
    table = pl.DataFrame({
        "question": ids.str.replace(_DEFUSED, "$1"),
        **dict(zip(PARAMETERS, (scale * a, b, c), strict=True)),
        **{name: _given(cells, (name, _SHORT[name], f"se_{_SHORT[name][0]}"), None) for name in ERRORS},
        "answers": _given(cells, ("answers", "n_answers"), 0).fill_null(0).cast(pl.Int64, strict=False),
        "p_correct": _given(cells, ("p_correct",), None),
        "flag": flag.set(unflagged, REVERSED),
        "subjects": subjects.str.extract_all(r"[^;|\s]([^;|]*[^;|\s])?"),
    })  # fmt: skip
    return as_bank(table.with_columns(pl.col(ERRORS[0]) * scale)).sharing(usage_beside(path))


def _refuse_other_models(cells: Cells) -> None:
    if cells.has(("b2", "a2")):
        raise UserError(f"{cells.source} has several thresholds or dimensions. Give one a, b and c for each question.")
    if cells.has(_UPPER):
        cells.refuse(_UPPER, cells.numbers(_UPPER) != 1, "is an upper asymptote other than 1, which a bank cannot hold")


def _identified(cells: Cells) -> tuple[Cells, pl.Series]:
    """The ids are under a usual header, or else in a first column that is no parameter, or else the rows' numbers."""
    headers = [name for name in cells.frame.columns if name != LINE]
    others = [name for name in headers if not find_column([name], (*_A, *_B, *_C, *_UPPER, *USUAL_NAMES["subjects"]))]
    header = find_column(headers, _QUESTION) or next((name for name in others if name == headers[0]), None)
    if not cells.has(_A) and (unknown := [name for name in others if name != header and name not in _EXTRAS]):
        raise UserError(f"{cells.source} has no column 'a'. Give '{unknown[0]}' that name, or add a column of ones.")
    if header is None:
        cells, header = Cells(cells.frame.with_row_index("id", 1), cells.source), "id"
    return one_row_each(cells, header)


def _given(cells: Cells, names: tuple[str, ...], default: float | None) -> pl.Series:
    return cells.numbers(names) if cells.has(names) else pl.Series([default] * cells.frame.height, dtype=pl.Float64)


def _text(cells: Cells, names: tuple[str, ...]) -> pl.Series:
    if not cells.has(names):
        return pl.Series([None] * cells.frame.height, dtype=pl.String)
    return as_text(cells.column(names)).str.strip_chars().str.replace(_DEFUSED, "$1").replace("", None)
