"""From an answer log to a bank, and to the table of it that people read."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from pipeline.adaptive.bank import Bank
from pipeline.adaptive.policy import Answers
from pipeline.data.catalog import Catalog
from pipeline.latent.calibrate import calibrate
from pipeline.latent.links import Curve
from pipeline.latent.subjects import question_weights
from pipeline.latent.topics import topic_directions

# Distractors draw weak students, who therefore do a little worse than blind guessing.
_GUESS_OF_BLIND = 0.8
_GUESS_WITHOUT_OPTIONS = 0.1


def as_answers(rows: pl.DataFrame) -> Answers:
    """Rows of a log, grouped by student. An answer with no recorded option counts as option 1."""
    option = rows["option"].fill_null(0).to_numpy() + 1 if "option" in rows.columns else np.ones(rows.height, np.int8)
    return Answers(rows["student"].to_numpy(), rows["question"].to_numpy(), option, rows["correct"].to_numpy())


def build_bank(answers: Answers, catalog: Catalog, topics: int, guess: float | None, few_answers: int) -> Bank:
    """Calibrate every question in the catalog."""
    size = catalog.size("question"), catalog.size("student")
    attempts = csr_array((np.ones(len(answers.student)), (answers.student, answers.question)), shape=size[::-1])
    subjects = csr_array(question_weights(catalog) > 0, dtype=float)
    if guess is None:
        options = catalog.size("option")
        guess = _GUESS_OF_BLIND / options if options > 1 else _GUESS_WITHOUT_OPTIONS
    directions = topic_directions(attempts, subjects, topics)
    model = calibrate(answers.student, answers.question, answers.correct, directions, guess)
    counts = np.bincount(answers.question, minlength=size[0])
    return Bank(
        questions=np.array(catalog.ids["question"].to_list(), str),
        easiness=model.easiness,
        loadings=model.loadings,
        guess=guess,
        answers=counts,
        thin=counts < few_answers,
        subjects=np.array(catalog.subject_names.to_list(), str),
        members=np.array(subjects.nonzero()),
    )


def bank_table(bank: Bank) -> pl.DataFrame:
    """`difficulty` is the ability at which a student knows the answer half the time."""
    slope = bank.loadings[:, 0]
    return pl.DataFrame({
        "question": bank.questions,
        "answers": bank.answers,
        "p_correct": Curve.at(bank.easiness, np.vecdot(bank.loadings, bank.loadings), bank.guess).chance,
        "difficulty": -bank.easiness / slope,
        "discrimination": slope,
        "flag": pl.Series(np.where(bank.thin, "too few answers", "")).replace("", None),
    })  # fmt: skip
