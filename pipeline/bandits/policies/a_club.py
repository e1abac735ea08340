"""A-CLUB: an upper confidence bound from each (action, question) pair's ridge logistic fit."""

import numpy as np
from pydantic import Field
from scipy.special import expit, log_expit

from pipeline.bandits.policies._separate import Separate, outer, symmetric_inverse
from pipeline.bandits.policy import Contexts, PaperParams
from pipeline.compiled import Array

# An action is refitted on all its students up to this many. Each later one is absorbed alone, so cost stays linear.
REFIT_UP_TO = 100
_STEPS = 50
_HALVINGS = 40


class Params(PaperParams):
    alpha: float = Field(1.0, ge=0, allow_inf_nan=False)
    """The squared radius of the confidence ellipsoid."""
    ridge: float = Field(1.0, ge=0.01, allow_inf_nan=False)
    """The penalty on the weights, which is also added to the Fisher information."""
    divide_by_count: bool = False
    """Divide the squared radius by the number of students who were given the action."""


class AClub(Separate[Params]):
    """`covariance` is the inverse of the Fisher information."""

    Params = Params

    def start(self) -> None:
        self.set_prior(1 / self.params.ridge)
        arms = (self.runs, self.problem.actions)
        self.count = np.zeros(arms, int)
        self.past_contexts = np.zeros((*arms, REFIT_UP_TO, self.size))
        self.past_answers = np.full((*arms, self.problem.questions, REFIT_UP_TO), np.nan, np.float32)

    def scores(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        mean, variance = self.project(runs, contexts)
        if self.params.divide_by_count:
            variance = variance / np.maximum(self.count[runs], 1)[..., None]
        return np.asarray(expit(mean + np.sqrt(self.params.alpha * variance)) @ self.shares)

    def learn(self, runs: Array, contexts: Contexts, actions: Array, answers: Array) -> None:
        early = self.count[runs, actions] < REFIT_UP_TO
        for rows, method in ((early, self._refit), (~early, self._absorb)):
            if rows.any():
                method(runs[rows], contexts.mean[rows], actions[rows], answers[rows])
        self.count[runs, actions] += 1

    def _refit(self, runs: Array, x: Array, actions: Array, answers: Array) -> None:
        place = self.count[runs, actions]
        self.past_contexts[runs, actions, place], self.past_answers[runs, actions, :, place] = x, answers
        used = slice(place.max() + 1)
        past = self.past_contexts[runs, actions, used], self.past_answers[runs, actions, :, used].astype(float)
        weights, fisher = _fit(self.mean[runs, actions], *past, self.params.ridge)
        self.mean[runs, actions], self.covariance[runs, actions] = weights, symmetric_inverse(fisher)

    def _absorb(self, runs: Array, x: Array, actions: Array, answers: Array) -> None:
        """Take the fit so far as a Gaussian prior, and move to the mode given one more answer."""
        mean, variance, link = self.project_played(runs, x, actions)
        answered, score = ~np.isnan(answers), np.nan_to_num(answers)
        # The mode's logit z solves z = mean + variance * (score - expit(z)). Newton's method is monotone from the
        # point of its bracket nearest 0, where the curvature changes sign.
        z = np.clip(0, mean + variance * (score - 1), mean + variance * score)
        for _ in range(_STEPS):
            chance = expit(z)
            surprise, information = answered * (score - chance), answered * chance * (1 - chance)
            step = (z - mean - variance * surprise) / (1 + variance * information)
            z -= step
            if np.abs(step).max() < 1e-9:
                break
        self.move(runs, actions, link, surprise, information / (1 + information * variance))


def _fit(weights: Array, x: Array, answers: Array, ridge: float) -> tuple[Array, Array]:
    """Damped Newton from `weights` (runs, questions, K), on `x` (runs, past, K) and `answers` (..., past)."""
    size, answered, score = x.shape[2], 1.0 - np.isnan(answers), np.nan_to_num(answers)
    squares = outer(x, x).reshape(*x.shape[:2], -1)

    def loss(at: Array) -> Array:
        z = at @ x.mT
        return np.asarray(ridge / 2 * (at**2).sum(axis=2) - (answered * log_expit(-z) + score * z).sum(axis=2))

    for _ in range(_STEPS):
        chance = answered * expit(weights @ x.mT)
        fisher = ((chance * (1 - chance)) @ squares).reshape(*weights.shape, size) + ridge * np.eye(size)
        step = np.linalg.solve(fisher, (ridge * weights - (score - chance) @ x)[..., None])[..., 0]
        reach = np.abs(step @ x.mT).max()
        # A Newton step that moves no logit by more than 1 always lowers a logistic loss.
        if reach > 1:
            limit = loss(weights) * (1 + 1e-12)
            for _ in range(_HALVINGS):
                if not (worse := loss(weights - step) > limit).any():
                    break
                step[worse] /= 2
        weights = weights - step
        if reach < 1e-4:
            break
    return weights, fisher
