"""Logistic curves of one ability: the 3PL for right or wrong, and Samejima's graded model for partial credit.

P(level >= k) = guess + (1 - guess) * sigmoid(slope * ability + intercept_k). A question's row of parameters is
`[intercept, slope, logit of guess, log gaps...]`. The intercept is that of being right, and the gaps lead from it to
the other levels' intercepts, which keeps them in order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from pipeline.compiled import Array

INTERCEPT, SLOPE, GUESS, GAPS = 0, 1, 2, 3
NO_GUESSING = -30.0
MOST_LEVELS = 11
_QUESTIONS_A_BLOCK = 500
_LEAST_CHANCE = 1e-9


@dataclass(frozen=True)
class Responses:
    """At most one answer for each student and question. A cell is one level of one question.

    Attributes:
        level: Each answer's rank among its question's scores, from 0.
        levels: How many levels each question has, which is at least 2.
        right_from: Each question's lowest level that counts as right.
        credit: The mean score of each cell.
    """

    student: Array
    question: Array
    level: Array
    levels: Array
    right_from: Array
    credit: Array

    @classmethod
    def of(cls, student: Array, question: Array, correct: Array, questions: int, credit: Array | None = None) -> Self:
        """A question whose `credit` takes over two values is graded, and over `MOST_LEVELS` are merged by quantile."""
        level, levels, right_from = correct.astype(np.int8), np.full(questions, 2), np.ones(questions, int)
        means = [np.array([0.0, 1.0])] * questions
        if credit is not None:
            for at, rows in enumerate(_rows_of_each(question, questions)):
                ranks = _ranks(credit[rows], correct[rows])
                if ranks.max(initial=0) > 1:
                    level[rows], levels[at] = ranks, ranks.max() + 1
                    right_from[at] = np.clip(ranks[correct[rows] == 1].min(initial=MOST_LEVELS), 1, ranks.max())
                    means[at] = np.bincount(ranks, credit[rows]) / np.bincount(ranks)
        return cls(student, question, level, levels, right_from, np.concatenate([np.empty(0), *means]))

    @cached_property
    def first_cell(self) -> Array:
        return np.asarray(np.cumsum(self.levels) - self.levels)

    @cached_property
    def cell(self) -> Array:
        return np.asarray(self.first_cell.astype(np.int32)[self.question] + self.level)

    @cached_property
    def matrix(self) -> csr_array:
        """Student x cell: 1 for each answer."""
        shape = (self.student.max(initial=-1) + 1, len(self.credit))
        return csr_array((np.ones(len(self.cell), np.float32), (self.student, self.cell)), shape=shape)

    @cached_property
    def rows(self) -> list[Array]:
        """Each question's answers."""
        return _rows_of_each(self.question, len(self.levels))


def _rows_of_each(question: Array, questions: int) -> list[Array]:
    return np.split(np.argsort(question, stable=True), np.cumsum(np.bincount(question, minlength=questions)))[:-1]


def _ranks(credit: Array, correct: Array) -> Array:
    values, ranks = np.unique(credit, return_inverse=True)
    if len(values) <= MOST_LEVELS:
        return ranks
    edges = np.quantile(credit, np.arange(1, MOST_LEVELS - 1) / (MOST_LEVELS - 1))
    return np.unique(np.searchsorted(edges, credit) + correct, return_inverse=True)[1]


class Block(NamedTuple):
    """Questions with equally many levels. `chance` is question x level x ability, and `slopes` adds x parameter."""

    questions: Array
    cells: Array
    chance: Array
    slopes: Array


def blocks(params: Array, responses: Responses, grid: Array) -> Iterator[Block]:
    """The chance of every level at every ability in `grid`, and its slope in each of the question's parameters."""
    for questions, cells in _alike(responses):
        own = params[questions]
        steps, known, guess = _parts(own, responses.right_from[questions], cells.shape[1], grid)
        rise = ((1 - guess) * known * (1 - known))[..., None]
        by_guess = ((1 - known) * guess * (1 - guess))[..., None]
        slopes = np.concatenate([rise, rise * grid[:, None], by_guess, rise * steps[:, :, None]], axis=3)
        yield Block(questions, cells, _exactly(known, guess), -np.diff(slopes, axis=1, prepend=0, append=0))


def log_chances(params: Array, responses: Responses, grid: Array) -> Array:
    """Cell x ability."""
    table = np.empty((len(responses.credit), len(grid)), np.float32)
    for questions, cells in _alike(responses):
        _, known, guess = _parts(params[questions], responses.right_from[questions], cells.shape[1], grid)
        table[cells] = np.log(_exactly(known, guess))
    return table


def thresholds(row: Array, right_from: int, levels: int) -> Array:
    """The abilities at which half of the students reach each level above the lowest."""
    return np.asarray(-(row[INTERCEPT] + _steps(row[None], np.array([right_from]), levels)[0].sum(1)) / row[SLOPE])


def posterior(log_likelihood: Array, grid: Array, mean: Array | float = 0.0, spread: Array | float = 1.0) -> Array:
    """Weights over `grid`, which is the last axis, under a normal prior."""
    logs = log_likelihood - (((grid - mean) / spread) ** 2 / 2).astype(log_likelihood.dtype)
    # The floor keeps out denormal numbers, whose arithmetic is slow.
    weights = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -50))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def moments(weights: Array, grid: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of weights over `grid`."""
    mean = weights @ grid
    return mean, np.sqrt(np.maximum(weights @ grid**2 - mean**2, (grid[1] - grid[0]) ** 2 / 12))


def _alike(responses: Responses) -> Iterator[tuple[Array, Array]]:
    for levels in np.unique(responses.levels):
        members = np.flatnonzero(responses.levels == levels)
        for questions in np.array_split(members, -(-len(members) // _QUESTIONS_A_BLOCK)):
            yield questions, responses.first_cell[questions, None] + np.arange(levels)


def _steps(params: Array, right_from: Array, levels: int) -> Array:
    """Question x threshold x gap: what each gap adds to each threshold's intercept."""
    gap = np.arange(levels - 2)
    signs = (gap >= np.arange(levels - 1)[:, None]).astype(int) - (gap >= right_from[:, None, None] - 1)
    return np.asarray(signs * np.exp(params[:, None, GAPS : levels + 1]))


def _parts(params: Array, right_from: Array, levels: int, grid: Array) -> tuple[Array, Array, Array]:
    steps, (intercept, slope, guess) = _steps(params, right_from, levels), params.T[:GAPS, :, None, None]
    return steps, expit(intercept + steps.sum(axis=2, keepdims=True) + slope * grid), expit(guess)


def _exactly(known: Array, guess: Array) -> Array:
    return np.asarray(-np.diff(guess + (1 - guess) * known, axis=1, prepend=1, append=0)).clip(_LEAST_CHANCE)
