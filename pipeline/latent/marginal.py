"""Fit logistic curves by marginal likelihood, with Bock and Aitkin's EM over a grid of abilities."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.compiled import Array
from pipeline.latent.curves import (
    GAPS,
    GUESS,
    INTERCEPT,
    NO_GUESSING,
    SLOPE,
    Responses,
    blocks,
    log_chances,
    moments,
    posterior,
)
from pipeline.latent.item_prior import ItemPrior

GRID = np.linspace(-4.8, 4.8, 49)
SCORING_GRID = np.linspace(-7, 7, 281)
_MOST_ROUNDS = 200
# The fit ends when parameters move by this share of their standard errors.
_SETTLED = 0.003
# Moves are extrapolated when they are this small, and the cosine between two of them is this large.
_CREEPING, _IN_LINE, _MOST_AHEAD = 0.3, 0.98, 8.0
# The standard normal counts as this many students, which tiny logs need.
_PRIOR_STUDENTS = 2
_STUDENTS_A_BLOCK = 10_000


class Residuals(NamedTuple):
    """One question's answers, each set against what the student's *other* answers imply.

    Attributes:
        ability: The posterior mean from those other answers.
        expected: The credit that they predict.
        gradient: Answer x parameter: the slope of the log likelihood.
        roots: Answer x level x parameter, whose products sum over the levels to the Fisher information.
    """

    question: int
    rows: Array
    ability: Array
    expected: Array
    gradient: Array
    roots: Array


@dataclass(frozen=True)
class MarginalFit:
    """Curves on a scale on which these students have `mean` and `spread`. Without anchors, those are 0 and 1."""

    responses: Responses
    params: Array
    prior: ItemPrior
    mean: float
    spread: float
    anchored: bool

    @cached_property
    def grid(self) -> Array:
        return self.mean + self.spread * GRID

    @cached_property
    def log_chances(self) -> Array:
        return log_chances(self.params, self.responses, self.grid)

    @cached_property
    def weights(self) -> Array:
        """Student x grid: each one's posterior."""
        return posterior(self.responses.matrix @ self.log_chances, GRID)

    def scores(self) -> tuple[Array, Array]:
        """Each student's posterior mean and standard deviation under a standard normal prior, as a session gives."""
        table, matrix = log_chances(self.params, self.responses, SCORING_GRID), self.responses.matrix
        parts = (matrix[at : at + _STUDENTS_A_BLOCK] @ table for at in range(0, matrix.shape[0], _STUDENTS_A_BLOCK))
        mean, error = np.hstack([moments(posterior(part.astype(float), SCORING_GRID), SCORING_GRID) for part in parts])
        return mean, error

    def residuals(self, weights: Array, left_out: Array | None = None) -> Iterator[Residuals]:
        """For each question with answers. `weights` are posteriors from all the questions but those `left_out`."""
        responses = self.responses
        for block in blocks(self.params, responses, self.grid):
            for question, cells, chance, slopes in zip(*block, strict=True):
                if not len(rows := responses.rows[question]):
                    continue
                level, others = responses.level[rows], weights[responses.student[rows]].astype(float)
                if left_out is None or not left_out[question]:
                    others /= chance[level]
                    others /= others.sum(axis=1, keepdims=True)
                chances, rises = others @ chance.T, (others @ slopes).swapaxes(0, 1)
                own = np.arange(len(rows)), level
                gradient, roots = rises[own] / chances[own][:, None], rises / np.sqrt(chances)[..., None]
                yield Residuals(question, rows, others @ self.grid, chances @ responses.credit[cells], gradient, roots)

    def covariances(self, information: Array) -> Array:
        """Of each question's parameters, given the information in its residuals.

        Unless anchors hold it, the scale is known only as well as this sample's mean and spread are.
        """
        covariances = self.prior.covariances(information)
        if not self.anchored:
            students = np.count_nonzero(np.diff(self.responses.matrix.indptr)) + _PRIOR_STUDENTS
            covariances[:, INTERCEPT, INTERCEPT] += self.params[:, SLOPE] ** 2 / students
            covariances[:, SLOPE, SLOPE] += self.params[:, SLOPE] ** 2 / (2 * students)
        return covariances


def fit_curves(
    responses: Responses, usual_guess: float = 0.1, held: Array | None = None, topics: Array | None = None
) -> MarginalFit:
    """Fit every question, with guessing centred at first on `usual_guess`. Graded questions have none.

    `held` has a row `[intercept, slope, logit of guess]` for each question, with NaN for what is to be fitted. Held
    slopes anchor the scale. `topics` has a row of covariates for each question.
    """
    size = len(responses.levels)
    fixed = np.full((size, responses.levels.max(initial=2) + 1), np.nan)
    fixed[:, :GAPS] = np.nan if held is None else held
    fixed[responses.levels > 2, GUESS] = NO_GUESSING
    prior = ItemPrior(np.empty((size, 0)) if topics is None else topics, fixed, usual_guess)
    anchored, present = not np.isnan(fixed[:, SLOPE]).all(), np.diff(responses.matrix.indptr) > 0
    params, mean, spread, last = prior.means(), 0.0, 1.0, np.zeros(fixed.size)
    for _ in range(_MOST_ROUNDS):
        weights = posterior(responses.matrix @ log_chances(params, responses, mean + spread * GRID), GRID)
        counts = responses.matrix.T @ weights
        everyone = present @ weights + _PRIOR_STUDENTS * posterior(np.zeros(len(GRID)), GRID)
        shift, stretch = map(float, moments(everyone / everyone.sum(), GRID))
        grid = mean + spread * GRID
        if anchored:
            mean, spread = mean + spread * shift, spread * stretch
        else:
            # Moving the students' mean and scale into the questions saves most of EM's rounds.
            grid = (GRID - shift) / stretch
        effects = prior.effects.copy()
        move, errors = prior.step(params, *_derivatives(params, responses, grid, counts))
        params, drift = params + move, (move / errors).ravel()
        if np.sqrt(np.mean(drift**2)) < _SETTLED and (not anchored or abs(shift) < _SETTLED / 10):
            break
        ahead = 0 if anchored else _rounds_ahead(drift, last)
        params, last = params + ahead * move, drift * (not ahead)
        prior.effects += ahead * (prior.effects - effects)
    return MarginalFit(responses, params, prior, mean, spread, anchored)


def _rounds_ahead(move: Array, last: Array) -> float:
    """Aitken's extrapolation. EM creeps along a line when guessing is small, so its moves to come can be summed."""
    size, before = np.sqrt(np.mean(np.square([move, last]), axis=1))
    if size >= min(before, _CREEPING) or np.mean(move * last) < _IN_LINE * size * before:
        return 0
    return float(min(size / (before - size), _MOST_AHEAD))


def _derivatives(params: Array, responses: Responses, grid: Array, counts: Array) -> tuple[Array, Array]:
    """Each question's gradient and Fisher information, from the expected `counts` of each cell at each ability."""
    gradient, information = np.zeros_like(params), np.zeros((*params.shape, params.shape[1]))
    for questions, cells, chance, slopes in blocks(params, responses, grid):
        size, seen = slopes.shape[3], counts[cells]
        flat, weights = slopes.reshape(len(questions), -1, size), seen.sum(axis=1, keepdims=True) / chance
        gradient[questions, :size] = np.vecmat((seen / chance).reshape(flat.shape[:2]), flat)
        information[questions, :size, :size] = flat.mT @ (flat * weights.reshape(len(questions), -1, 1))
    return gradient, information
