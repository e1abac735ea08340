"""Copies that a fine-grained signal gives away. No two students take the same milliseconds on each question."""

from collections.abc import Sequence

import polars as pl

# Beyond this many rows, only some questions are looked at.
_MOST_ROWS = 1_000_000
# A value that more students share on one question is no coincidence and no copy, such as a time limit.
_MOST_HOLDERS = 4
_MOST_ALIKE, _LEAST_SHARE, _FEWEST_MATCHES = 0.25, 0.5, 2


def fingerprint_matches(answers: pl.DataFrame, signals: Sequence[str]) -> pl.DataFrame:
    """Pairs, `one` under `other`, who share question, result and signal on most of the shorter one's rows.

    `evidence` is how unlikely those values are, in nats.
    """
    if not signals:
        return pl.DataFrame(schema={"one": pl.Int64, "other": pl.Int64, "evidence": pl.Float64})
    rows = answers.filter(pl.col("question") % (len(answers) // _MOST_ROWS + 1) == 0)
    finest = max(signals, key=lambda name: rows[name].n_unique())
    cell = ["question", "correct", "value"]
    rows = rows.select("student", "question", "correct", value=rows[finest]).drop_nulls().unique()
    rows = rows.with_columns(
        size=pl.len().over("student"), holders=pl.len().over(cell), surprise=(pl.len() / pl.len().over("value")).log()
    )
    # A signal that follows from the question, such as the number of hints on offer, says nothing of the student.
    others = rows.select(alike=pl.col("holders") - 1, met=pl.len().over("question", "correct") - 1)
    alike, met = others.cast(pl.Int64).sum().row(0)
    rare = rows.filter(pl.col("holders").is_between(2, _MOST_HOLDERS), alike <= _MOST_ALIKE * met)
    pairs = rare.join(rare, on=cell).filter(pl.col("student") < pl.col("student_right"))
    return (
        pairs.group_by(one="student", other="student_right")
        .agg(pl.len(), evidence=pl.sum("surprise"), shorter=pl.min_horizontal("size", "size_right").first())
        .filter(pl.col("len") >= _FEWEST_MATCHES, pl.col("len") >= _LEAST_SHARE * pl.col("shorter"))
        .select(pl.col("one", "other").cast(pl.Int64), "evidence")
    )
