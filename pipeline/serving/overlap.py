"""Telling which rows a log already holds, so that the same answers are never counted twice."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.compiled import Array

# A run of answers this long does not match the log by chance.
_TELLING_RUN = 5


def already_held(held: pl.DataFrame, rows: pl.DataFrame, moment: Sequence[str]) -> Array:
    """Which coded `rows`, all with results, are in `held`. `moment` names the columns that say when each was.

    Where both have an answer id, that alone decides. Rows are matched one for one: of three that are alike, one is new
    if two are held.
    """
    held = held.filter(pl.col("student").is_in(rows["student"].unique().implode()))
    if "answer_id" not in rows:
        return _without_ids(held, rows, moment)
    named = rows["answer_id"].is_not_null().to_numpy()
    found = named & _matched(held, rows, ["answer_id"])
    for part, among in ((named & ~found, held.filter(pl.col("answer_id").is_null())), (~named, held)):
        found[part] = _without_ids(among, rows.filter(part), moment)
    return np.asarray(found)


def _without_ids(held: pl.DataFrame, rows: pl.DataFrame, moment: Sequence[str]) -> Array:
    """A wrong and a right answer at one time are two attempts, so the result is part of what is matched."""
    if "order" in rows and not moment:
        return _in_sequence(held, rows)
    given = [name for name in moment if rows[name].count()]
    placed, found = np.zeros((2, len(rows)), bool)
    for name in given:
        placed |= rows[name].is_not_null().to_numpy()
    for part, names in ((placed, given), (~placed, [])):
        if part.any():
            found[part] = _matched(held, rows.filter(part), [*names, "correct"])
    return found


def _matched(held: pl.DataFrame, rows: pl.DataFrame, marks: list[str]) -> Array:
    same = ["student", "question", *marks]
    copies = rows.select(*same, _copy=pl.int_range(pl.len()).over(same))
    counts = held.group_by(same).len("_held")
    joined = copies.join(counts, on=same, how="left", nulls_equal=True, maintain_order="left")
    return np.array((joined["_copy"] < joined["_held"]).fill_null(False))


def _in_sequence(held: pl.DataFrame, rows: pl.DataFrame) -> Array:
    """With only their order to go by, a student's rows are old as far as they retrace that student's stored ones.

    A short match may be a second attempt, so it is believed only where most of the students have one.
    """
    token = (2 * pl.col("question").cast(pl.Int64) + pl.col("correct")).alias("token")
    stored = dict(held.group_by("student").agg(token).iter_rows())
    runs = [run for run in rows.with_row_index("_at").group_by("student").agg("_at", token).rows() if run[0] in stored]
    lengths = [
        len(given) if _text(given) in _text(stored[student]) else _overlap(stored[student], given)
        for student, _, given in runs
    ]
    found, usual = np.zeros(len(rows), bool), 2 * np.count_nonzero(lengths) > len(runs)
    for (_, places, _), length in zip(runs, lengths, strict=True):
        found[places[:length]] = usual or length >= _TELLING_RUN
    return found


def _text(tokens: list[int]) -> str:
    return f",{','.join(map(str, tokens))},"


def _overlap(stored: list[int], given: list[int]) -> int:
    """The length of the longest start of `given` with which `stored` ends."""
    sizes = range(min(len(stored), len(given)), 0, -1)
    return next(
        (n for n in sizes if given[n - 1] == stored[-1] and given[0] == stored[-n] and given[:n] == stored[-n:]), 0
    )
