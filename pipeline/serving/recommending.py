"""What to practise next: a rule that favours weak or fading subjects, near a chosen chance of success."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import polars as pl
from scipy.special import expit, logit

from pipeline.compiled import Array, in_threads
from pipeline.errors import UserError
from pipeline.serving.gradebook import blank_rows
from pipeline.serving.mastery import Cohort, named, standings
from pipeline.training.model import TrainedModel

# A question scores its subject's need, less these times its squared miss of the chance and its subject's earlier picks.
_MISS, _SAMENESS = 6.0, 0.05
# A subject that the student has not met ranks with one that they have mastered this well.
_UNMET = 0.75
_WEAK, _FADING = 0.6, 0.05
_SPARE_CANDIDATES, _BATCH_CELLS = 40, 4_000_000
_PAIR = ["student", "subject"]


@dataclass(frozen=True)
class Wish:
    """`n` questions for each student, at about `chance`. With `repeats`, those already answered may come again."""

    n: int = 5
    chance: float = 0.7
    repeats: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.n, Integral) or self.n < 1:
            raise UserError(f"n must be a whole number of at least 1, not {self.n!r}.")
        if not 0 < self.chance < 1:
            raise UserError(f"chance must lie between 0 and 1, as in 0.7, and is {self.chance}.")


def recommend(model: TrainedModel, cohort: Cohort, wish: Wish, history: object = None) -> pl.DataFrame:
    """A row for each student and question, best first. `history` is the table that `cohort` was given."""
    catalog, count = cohort.catalog, model.reader.catalog.size("question")
    bank = pl.DataFrame({"question": np.arange(count, dtype=np.int32), "tags": catalog.question_tags[:count]})
    bank = bank if "tags" in cohort.answers else bank.drop("tags")
    subject, offset = cohort.model.narrowest(bank), cohort.model.tracker.terms(bank, catalog).offset
    easier = offset - cohort.model.typical.offset[subject]
    batches = replace(cohort, subjects=np.unique(subject)).batches(_BATCH_CELLS // count + 1)
    rows = pl.concat(in_threads(lambda batch: _shortlist(batch, subject, easier, wish), batches))
    students, questions = (catalog.ids[name].gather(rows[name]) for name in ("student", "question"))
    _, predictions = model.score(blank_rows(model.reader, students, questions), history)
    rows = rows.with_columns(question=questions, p_correct=predictions["p_correct"])
    picks = _best(rows, wish).with_columns(reason=_reason())
    columns = ("student", "rank", "question", "p_correct", "subject_id", "subject", "mastery", "reason")
    return named(picks, catalog).select(columns)


def _shortlist(cohort: Cohort, subject: Array, easier: Array, wish: Wish) -> pl.DataFrame:
    """The questions that score best by a rough chance: the subject's mastery, moved by how much `easier` each is."""
    table = standings(cohort, every_subject=True).with_columns(pl.col("faded").fill_null(0))
    need = pl.when(pl.col("answers") > 0).then(1 - pl.col("mastery") + pl.col("faded")).otherwise(1 - _UNMET)
    table = table.with_columns(need=need)
    place = np.searchsorted(cohort.students, table["student"].to_numpy()), table["subject"].to_numpy()
    needs, levels = np.zeros((2, len(cohort.students), cohort.everything + 1), np.float32)
    needs[place], levels[place] = table["need"].to_numpy(), logit(table["mastery"].to_numpy())
    score = needs[:, subject] - _MISS * (expit(levels[:, subject] + easier) - wish.chance) ** 2
    if not wish.repeats:
        done = cohort.answers.select("student", "question").filter(pl.col("question") < len(subject))
        score[np.searchsorted(cohort.students, done["student"].to_numpy()), done["question"].to_numpy()] = -np.inf
    student, question = _highest(score, wish.n + _SPARE_CANDIDATES)
    rows = pl.DataFrame({"student": cohort.students[student], "question": question, "subject": subject[question]})
    return rows.cast(pl.Int32).join(table, on=_PAIR, maintain_order="left")


def _highest(score: Array, count: int) -> tuple[Array, Array]:
    """The rows and columns of each row's `count` highest finite scores, best first. Ties go to the first column."""
    last = max(score.shape[1] - count, 0)
    least = np.partition(score, last, axis=1)[:, [last]]
    row, column = np.nonzero((score >= least) & np.isfinite(score))
    order = np.lexsort((-score[row, column], row))
    kept = order[np.arange(len(row)) - np.searchsorted(row, row) < count]
    return row[kept], column[kept]


def _best(rows: pl.DataFrame, wish: Wish) -> pl.DataFrame:
    def ranked(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.sort("student", "score", descending=[False, True], maintain_order=True)

    rows = ranked(rows.with_columns(score=pl.col("need") - _MISS * (pl.col("p_correct") - wish.chance) ** 2))
    rows = ranked(rows.with_columns(pl.col("score") - _SAMENESS * pl.int_range(pl.len()).over(_PAIR)))
    return rows.with_columns(rank=pl.int_range(1, pl.len() + 1).over("student")).filter(pl.col("rank") <= wish.n)


def _reason() -> pl.Expr:
    level, faded = ((100 * pl.col(name)).round().cast(pl.Int32) for name in ("mastery", "faded"))
    return (
        pl.when(pl.col("answers") == 0)
        .then(pl.lit("a subject not yet tried"))
        .when(pl.col("faded") >= _FADING)
        .then(pl.format("a fading subject: mastery is {}%, down {} points since it was practised", level, faded))
        .when(pl.col("mastery") < _WEAK)
        .then(pl.format("a weak subject: mastery is {}%", level))
        .otherwise(pl.format("near the chance of success asked for; mastery is {}%", level))
    )
