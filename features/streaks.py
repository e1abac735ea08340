"""Runs of right or wrong answers, and of answers on one topic. Each value is as it stood after the previous answer."""

import polars as pl

from pipeline.features import Layout


def check(layout: Layout) -> str | None:
    return None if layout.ordered else "streaks needs a time or order column."


def after(rows: pl.DataFrame) -> pl.DataFrame:
    topic = "tags" if "tags" in rows else "question"
    sign = pl.col("correct") * 2 - 1
    return rows.select_seq(
        "row",
        streak=_run("correct") * sign,
        topic_streak=_run("correct", topic) * sign,
        topic_run=_run(topic),
        question_run=_run("question"),
    )


def _run(*names: str) -> pl.Expr:
    """How many rows in a row, up to this one, share its student and its values of `names`."""
    place = pl.int_range(pl.len(), dtype=pl.Int32)
    changed = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in ("student", *names))
    return place - pl.when(changed).then(place).forward_fill() + 1
