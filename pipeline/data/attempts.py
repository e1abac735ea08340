"""One answer per student and question, for methods that describe questions rather than learning."""

import polars as pl


def first_attempts(answers: pl.DataFrame) -> pl.DataFrame:
    """The rows of a sorted log in which a student meets a question for the first time."""
    cell = pl.col("student").cast(pl.Int64) * (1 << 31) + pl.col("question")
    return answers.filter(cell.is_first_distinct())
