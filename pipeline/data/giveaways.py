"""Finding what a column is constant within, and whether it gives away its own row's result."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.errors import UserError

OWNERS = ("question", "student", "quiz")
_ROWS, _BINS, _FEWEST_REPEATS, _FEWEST_CHANGES, _HARDLY = 300_000, 32, 20, 10, 0.1
# A column gives results away if it removes this share of the log loss that the student and question leave, or if some
# of its values all but rule out a result that would otherwise be expected this many times.
_LOSS_REMOVED, _RULED_OUT, _EXPECTED = 0.35, 0.05, 15


def scope_of(rows: pl.DataFrame, column: pl.Series) -> str | None:
    """The first of the question, student and quiz within which `column` never varies, on enough repeats to tell."""
    for owner in (owner for owner in OWNERS if owner in rows):
        pairs = pl.DataFrame({"owner": rows[owner], "value": column}).drop_nulls("owner")
        owners = pairs["owner"].n_unique()
        if pairs.height - owners >= min(_FEWEST_REPEATS, rows.height / 4) and pairs.n_unique() == owners:
            return owner
    return None


def refuse_giveaways(rows: pl.DataFrame, names: Iterable[str]) -> None:
    """`names` are columns of the log that the user says are known before the answer."""
    rows = rows.head(_ROWS)
    if found := [name for name in names if not describes_owner(rows, rows[name]) and gives_away(rows, rows[name])]:
        listed, one = " and ".join(f"'{name}'" for name in found), len(found) == 1
        raise UserError(
            f"{listed} {'gives' if one else 'give'} away the result of the same row, as hints or attempts do, so the "
            "scores would be false and the model useless live. List what is known only after the answer under "
            f"`signals`. If you are sure that {'it is' if one else 'they are'} known before, add "
            f"`known_before: [{', '.join(found)}]`."
        )


def describes_owner(rows: pl.DataFrame, column: pl.Series) -> bool:
    """Whether it hardly varies within a question, student or quiz. However telling, it is then not about one row.

    A rare value, in a log with few repeats, can be constant by luck. So chance must have led us to expect some changes.
    """
    value = _binned(column)
    differ = 1 - np.square(np.bincount(value) / len(value)).sum()
    for owner in (owner for owner in OWNERS if owner in rows):
        pairs = (
            pl.DataFrame({"owner": rows[owner], "value": value}).drop_nulls().sample(fraction=1, shuffle=True, seed=0)
        )
        changes = pairs.select(pl.col("value").diff().over("owner") != 0).to_series().drop_nulls()
        expected = differ * len(changes)
        if expected >= min(_FEWEST_CHANGES, differ * rows.height / 4) and changes.sum() < _HARDLY * expected:
            return True
    return False


def gives_away(rows: pl.DataFrame, column: pl.Series) -> bool:
    """Each half of the rows is predicted from what the column's values meant in the other half."""
    correct = rows["correct"].to_numpy().astype(np.float64)
    if not 0 < correct.mean() < 1:
        return False
    usual, value = _usual_logits(rows, correct), _binned(column)
    half = np.random.default_rng(len(correct)).random(len(correct)) < 0.5
    shift = np.where(half, _fitted(value, correct, usual, ~half), _fitted(value, correct, usual, half))
    sign = 2 * correct - 1
    before, after = (np.logaddexp(0, -sign * logits).sum() for logits in (usual, usual + shift))
    if before - after > max(_LOSS_REMOVED * before, _EXPECTED):
        return True
    for side in (-1, 1):
        sure = side * shift > 2.5
        expected = _chance(-side * usual[sure]).sum()
        if expected >= _EXPECTED and (sign[sure] != side).sum() <= _RULED_OUT * expected:
            return True
    return False


def _binned(column: pl.Series) -> Array:
    """Codes from 0. Numbers with many values are cut into equal bins, and empty cells have a code of their own."""
    if column.dtype.is_float() and column.n_unique() > _BINS:
        column = column.rank("min").cast(pl.Int64) * _BINS // (len(column) + 1)
    return np.asarray(column.rank("dense").fill_null(0).to_numpy(), np.int64)


def _usual_logits(rows: pl.DataFrame, correct: Array) -> Array:
    logits, everyone = np.full(len(correct), np.log(correct.mean() / (1 - correct.mean()))), np.ones(len(correct), bool)
    for owner in ("question", "student"):
        logits = logits + _shifts(_binned(rows[owner]), correct, logits, everyone, prior=2)
    return logits


def _fitted(value: Array, correct: Array, logits: Array, seen: Array) -> Array:
    first = _shifts(value, correct, logits, seen)
    return np.asarray(first + _shifts(value, correct, logits + first, seen, prior=10))


def _shifts(value: Array, correct: Array, logits: Array, seen: Array, prior: float = 0.5) -> Array:
    """For each row, the log odds ratio of observed to expected results among the `seen` rows with its value."""
    chance = _chance(logits)
    right, due, count = (np.bincount(value, seen * each) for each in (correct, chance, 1.0))
    ratio = (right + prior) / (due + prior) * (count - due + prior) / (count - right + prior)
    return np.asarray(np.log(ratio)[value])


def _chance(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))
