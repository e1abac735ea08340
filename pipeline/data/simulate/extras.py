"""What a platform may record beside the challenge's columns. Each has its own random stream, so no answer changes."""

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import logit

from pipeline.data.simulate.world import Bank

SIGNALS, TEXT = ("ResponseTime", "Hints"), "QuestionText"
_TASKS = ("Name", "Copy out", "Write down", "Work out", "Estimate", "Rearrange", "Generalise", "Prove a rule for")
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def extra_headers(*, signals: bool, text: bool) -> dict[str, list[str]]:
    """The columns that are added to each table."""
    return {"answers": list(SIGNALS) * signals, "questions": [TEXT] * text}


def with_signals(rows: pl.DataFrame, questions: int, random: Generator) -> pl.DataFrame:
    """Students are slower, and take more hints, where their true chance is low. Each question has its own pace."""
    struggle = 1 - logit(rows["p_correct"].to_numpy().clip(0.01, 0.99))
    pace = random.normal(3.3, 0.6, questions)[rows["QuestionId"].to_numpy()]
    seconds = np.exp(pace + 0.3 * struggle + random.normal(0, 0.3, rows.height))
    hints = random.poisson(0.5 * np.exp(0.6 * struggle))
    return rows.with_columns(map(pl.Series, SIGNALS, (seconds.round(1), hints.astype(np.int16))))


def wording(bank: Bank, random: Generator) -> pl.Series:
    """Each question's text: a task that hints at its difficulty, a made-up word for its skill, and two numbers."""
    words = ["".join(parts) for parts in random.choice(_SYLLABLES, (len(bank.parents), 3))]
    rank = (bank.difficulty + random.normal(0, 0.3, len(bank.skill))).argsort().argsort()
    numbers = random.integers(2, 100, (len(rank), 2))
    texts = [
        f"{_TASKS[task]} the {words[skill]} of {first} and {second}."
        for task, skill, (first, second) in zip(rank * len(_TASKS) // len(rank), bank.skill, numbers, strict=True)
    ]
    return pl.Series(TEXT, texts)
