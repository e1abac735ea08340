"""A log as item analysis needs it: first attempts, each beside the student's ability."""

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.attempts import first_attempts
from pipeline.data.log import Log
from pipeline.latent.items import ItemSettings, abilities, fit_items


def with_ability(log: Log) -> pl.DataFrame:
    """First attempts, with a standardised `ability` that comes from the student's *other* answers.

    The Rasch model is used because it cannot adapt to a question that behaves badly, and so cannot hide one.
    """
    rows = first_attempts(log.answers)
    student, question, correct = (rows[name].to_numpy() for name in ("student", "question", "correct"))
    items = fit_items(student, question, correct, log.catalog.size("question"), ItemSettings())
    ability = abilities(items, student, question, correct).logit - items.easiness[question]
    # A student with one answer has no others. Taking the answer back out would leave only rounding error.
    ability[np.bincount(student)[student] == 1] = 0
    return rows.with_columns(ability=(ability - ability.mean()) / max(ability.std(), 0.1))


def tally(shape: tuple[int, ...], *codes: Array) -> Array:
    """How many rows have each combination of codes."""
    return np.bincount(np.ravel_multi_index(codes, shape), minlength=int(np.prod(shape))).reshape(shape)
