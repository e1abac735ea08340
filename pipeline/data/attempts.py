"""One answer per student and question, for methods that describe questions rather than learning."""

import polars as pl


def first_attempts(answers: pl.DataFrame) -> pl.DataFrame:
    """The rows of a sorted log in which a student meets a question for the first time.

    Of attempts that share a time, a wrong one is taken as the first, since that is what leads to a retry.
    """
    cell = pl.col("student").cast(pl.Int64) * (1 << 31) + pl.col("question")
    moment = [name for name in ("time", "order") if name in answers]
    if moment and "correct" in answers:
        meeting = (cell != cell.shift()) | pl.any_horizontal(pl.col(name) != pl.col(name).shift() for name in moment)
        meetings = answers.select(meeting.fill_null(True).cum_sum()).to_series()
        if meetings.max() != answers.height:
            answers = answers.sort(meetings, "correct", maintain_order=True)
    return answers.filter(cell.is_first_distinct())
