"""A model of the chosen option.

Each question becomes several yes/no items: "was it right?" and, after a wrong answer, "was it this distractor?".
The item response fitter then finds dimensions that they share: ability, misconceptions, a liking for a letter.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csr_array, eye_array, hstack, kron

from pipeline.compiled import Array

_SMOOTHING = 5


def learn_keys(answers: pl.DataFrame, n_questions: int) -> Array:
    """Each question's correct option, or -1: the commonest one stated, or else chosen in a right answer."""
    given = pl.when(pl.col("correct") == 1).then("option")
    votes = answers.select((pl.coalesce("key", given) if "key" in answers else given).fill_null(-1)).to_numpy()[:, 0]
    counts = _counts(answers["question"].to_numpy(), votes, n_questions, int(votes.max(initial=0)) + 1)
    return np.where(counts.any(axis=1), counts.argmax(axis=1), -1).astype(np.int8)


def label_shares(question: Array, label: Array, n_questions: int, n_labels: int) -> Array:
    """Questions x labels: the smoothed share of each label. A label of -1 is not counted."""
    counts = _counts(question, label, n_questions, n_labels)
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + n_labels)
    return np.asarray((counts + _SMOOTHING * overall) / (counts.sum(axis=1, keepdims=True) + _SMOOTHING))


def _counts(question: Array, label: Array, n_questions: int, n_labels: int) -> Array:
    counts = np.zeros(n_questions * (n_labels + 1), np.int64)
    np.add.at(counts, question * np.int32(n_labels + 1) + label + 1, 1)
    return counts.reshape(n_questions, -1)[:, 1:]


@dataclass(frozen=True)
class Trials:
    """Answers as yes/no trials. Part `k` of a question is its option `k`, and its last part is being right."""

    row: Array
    item: Array
    outcome: Array

    @classmethod
    def of(cls, question: Array, correct: Array, option: Array, key: Array, n_options: int, wanted: Array) -> "Trials":
        """The trials that were observed, and every part of the `wanted` rows, with an outcome of -1 if hidden."""
        outcomes = np.full((len(question), n_options + 1), -1, np.int8)
        outcomes[:, -1] = correct
        wrong = np.flatnonzero((correct == 0) & (option >= 0))
        options = np.arange(n_options)
        outcomes[wrong, :-1] = np.where(key[wrong, None] == options, np.int8(-1), option[wrong, None] == options)
        kept = outcomes >= 0
        kept[wanted] = True
        items = question[:, None] * np.int32(n_options + 1) + np.arange(n_options + 1, dtype=np.int32)
        return cls(np.repeat(np.arange(len(question), dtype=np.int32), kept.sum(axis=1)), items[kept], outcomes[kept])


def part_weights(subjects: csr_array, n_options: int) -> csr_array:
    """Item x group, for the items' priors: one group for each part, then the subjects, for being right only."""
    right = csr_array(np.eye(n_options + 1)[:, -1:])
    return csr_array(hstack([kron(np.ones((subjects.shape[0], 1)), eye_array(n_options + 1)), kron(subjects, right)]))
