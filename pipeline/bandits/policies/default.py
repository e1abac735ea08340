"""The default policy: one probit model that shares strength across questions and actions, and learns how much to.

The weights of an (action, question) pair are a sum of global, question, action and question x action parts. Given the
global and action parts (`shared`), questions are independent, so the joint Gaussian belief is held exactly as

    shared ~ N(shared_mean, shared_covariance)
    weights[q] | shared ~ N(own_mean[q] + loading[q] @ shared, own_covariance[q])

and its cost grows linearly with the questions. Each vector lists the weights of one action after another. There is one
such belief for each prior, and they are averaged by their evidence.
"""

import itertools
import math

import numpy as np
from pydantic import Field
from scipy.special import ndtr, softmax

from pipeline.bandits.policy import Contexts, Policy, with_partial_credit
from pipeline.compiled import Array, kernel
from pipeline.config.params import Settings
from pipeline.errors import UserError
from pipeline.latent.links import match_moments

# A prior gives the variances of the global, question, action and question x action parts: for all slopes together,
# and for the intercept. The grid crosses how far actions differ by student with how far they differ on average.
_SLOPES = ((0.3, 0.3, 0.01, 0.005), (0.3, 0.3, 0.1, 0.03), (0.3, 0.3, 0.3, 0.1))
_INTERCEPTS = ((0.5, 0.3, 0.02, 0.005), (0.5, 0.3, 0.1, 0.02), (0.5, 0.3, 0.3, 0.05))
_UNRELATED = (
    ((0.1, 0.1, 0.1, 0.8), (0.3, 0.3, 0.1, 0.2)),
    ((0.0, 0.0, 0.0, 3.0), (0.3, 0.3, 0.1, 0.5)),
    ((0.0, 0.0, 0.0, 3.0), (0.0, 0.0, 0.0, 0.01)),
)
PRIORS = np.array([*itertools.product(_SLOPES, _INTERCEPTS), *_UNRELATED])

_BONUS = 0.28
# Any answer may be a fluke or a typing error. Without this, one surprise at an extreme context would undo the rest.
_FLUKE = 1e-3
_NEGLIGIBLE = 1e-2
_MAX_BYTES = 2**30


class Params(Settings):
    horizon: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Stands for the number of students still to come. Without this or a class size, as many again are assumed."""


class Default(Policy[Params]):
    Params = Params

    def start(self) -> None:
        actions, questions = self.problem.actions, self.problem.questions
        beliefs, width = (self.runs, len(PRIORS)), actions * self.size
        if 8 * len(PRIORS) * (2 * questions + 1) * width**2 > _MAX_BYTES:
            raise UserError(
                f"The default policy would need over 1 GB for {actions} actions, {questions} questions and "
                f"{self.problem.features} context values. Use fewer context columns."
            )
        shared, own = prior_covariances(actions, self.problem.features)
        self.shared_mean = np.zeros((*beliefs, width))
        self.shared_covariance = np.tile(shared, (self.runs, 1, 1, 1))
        self.own_mean = np.zeros((*beliefs, questions, width))
        self.own_covariance = np.tile(own[:, None], (self.runs, 1, questions, 1, 1))
        self.loading = np.tile(np.eye(width), (*beliefs, questions, 1, 1))
        self.evidence = np.zeros(beliefs)
        self.taught = np.zeros(self.runs)

    def scores(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        credit, doubt = self.forecast(runs, contexts)
        taught = self.taught[runs, None] + self.problem.actions
        horizon = left if self.params.horizon is None else self.params.horizon
        ahead = taught if horizon is None else horizon
        return np.asarray(credit + _BONUS * np.sqrt(np.log1p(ahead / taught)) * doubt)

    def forecast(self, runs: Array, contexts: Contexts) -> tuple[Array, Array]:
        """Each action's expected credit, and the standard deviation of its mean probit."""
        weights = softmax(self.evidence[runs], axis=1)
        weights = np.where(weights < _NEGLIGIBLE, 0, weights)
        weights /= weights.sum(axis=1, keepdims=True)
        credit, variance = np.zeros((2, *weights.shape, self.problem.actions))
        _forecast(*self._belief(), runs, np.ascontiguousarray(contexts.mean), self.shares, weights, credit, variance)
        return (weights[:, None] @ credit)[:, 0], np.sqrt(np.maximum(weights[:, None] @ variance, 0))[:, 0]

    def learn(self, runs: Array, contexts: Contexts, actions: Array, answers: Array) -> None:
        given = ~np.isnan(answers)
        for question in range(self.problem.questions):
            if len(rows := np.flatnonzero(given[:, question])):
                self._absorb(runs[rows], contexts.mean[rows], actions[rows], question, answers[rows, question, None])
        self.taught[runs] += given.any(axis=1)

    def _absorb(self, runs: Array, x: Array, actions: Array, question: int, answers: Array) -> None:
        links = np.zeros((len(runs), len(PRIORS), 3, self.shared_mean.shape[2]))
        moments = np.zeros((4, len(runs), len(PRIORS)))
        _project(*self._belief(), runs, x, actions, question, links, moments)
        own_mean, shared_mean, own_variance, shared_variance = moments
        mean, variance = own_mean + shared_mean, own_variance + shared_variance

        def update(signs: Array) -> Array:
            explained = ndtr(signs * mean / np.sqrt(1 + variance))
            steps = np.array(match_moments(mean, variance, signs)) * (explained / (explained + _FLUKE))
            return np.array([np.log(explained + _FLUKE), *steps])

        evidence, shift, shrink = with_partial_credit(answers, update)
        self.evidence[runs] += evidence
        # The same Gaussian stand-in for the answer, as the question's own weights see it when `shared` is held fixed.
        held = 1 - shrink * shared_variance
        steps = np.stack([shift, shrink, (shift + shrink * shared_mean) / held, shrink / held])
        _move(*self._belief(), runs, question, links, steps)

    def _belief(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.shared_mean, self.shared_covariance, self.own_mean, self.own_covariance, self.loading


def prior_covariances(actions: int, features: int) -> tuple[Array, Array]:
    """For each prior, the covariance of the shared weights, and of one question's weights given them."""
    slopes = np.repeat(PRIORS[:, 0, :, None] / max(features, 1), features, axis=2)
    parts = np.concatenate([slopes, PRIORS[:, 1, :, None]], axis=2)[..., None] * np.eye(features + 1)
    together, apart = np.ones((actions, actions)), np.eye(actions)
    shared = np.kron(together, parts[:, 0]) + np.kron(apart, parts[:, 2])
    return shared, np.kron(together, parts[:, 1]) + np.kron(apart, parts[:, 3])


@kernel
def _project(
    shared_mean: Array, shared_covariance: Array, own_mean: Array, own_covariance: Array, loading: Array,
    runs: Array, x: Array, actions: Array, question: int, links: Array, moments: Array,
) -> None:  # fmt: skip
    """The own and shared parts of one answer's probit: their means and variances, and their links to the weights."""
    size, width = x.shape[1], shared_mean.shape[2]
    for i in range(len(runs)):
        run, first = runs[i], actions[i] * size
        for p in range(shared_mean.shape[1]):
            own, load, shared = links[i, p, 0], links[i, p, 1], links[i, p, 2]
            for k in range(size):
                for j in range(width):
                    own[j] += x[i, k] * own_covariance[run, p, question, first + k, j]
                    load[j] += x[i, k] * loading[run, p, question, first + k, j]
            for k in range(size):
                moments[0, i, p] += x[i, k] * own_mean[run, p, question, first + k]
                moments[2, i, p] += x[i, k] * own[first + k]
            for k in range(width):
                total = 0.0
                for j in range(width):
                    total += shared_covariance[run, p, k, j] * load[j]
                shared[k] = total
                moments[1, i, p] += load[k] * shared_mean[run, p, k]
                moments[3, i, p] += load[k] * total


@kernel
def _move(
    shared_mean: Array, shared_covariance: Array, own_mean: Array, own_covariance: Array, loading: Array,
    runs: Array, question: int, links: Array, steps: Array,
) -> None:  # fmt: skip
    """Apply one answer's rank-one changes. `steps` holds the shared shift and shrink, then the question's own."""
    width = shared_mean.shape[2]
    for i in range(len(runs)):
        run = runs[i]
        for p in range(shared_mean.shape[1]):
            own, load, shared = links[i, p, 0], links[i, p, 1], links[i, p, 2]
            for k in range(width):
                shared_mean[run, p, k] += steps[0, i, p] * shared[k]
                own_mean[run, p, question, k] += steps[2, i, p] * own[k]
                shared_step, own_step = steps[1, i, p] * shared[k], steps[3, i, p] * own[k]
                for j in range(width):
                    shared_covariance[run, p, k, j] -= shared_step * shared[j]
                for j in range(width):
                    own_covariance[run, p, question, k, j] -= own_step * own[j]
                for j in range(width):
                    loading[run, p, question, k, j] -= own_step * load[j]


@kernel
def _forecast(
    shared_mean: Array, shared_covariance: Array, own_mean: Array, own_covariance: Array, loading: Array,
    runs: Array, x: Array, shares: Array, weights: Array, credit: Array, variance: Array,
) -> None:  # fmt: skip
    """Under each prior that has weight, each action's expected credit and the variance of its mean probit."""
    size, width = x.shape[1], shared_mean.shape[2]
    pooled = np.zeros(width)
    for i in range(len(runs)):
        run = runs[i]
        for p in range(shared_mean.shape[1]):
            if weights[i, p] == 0:
                continue
            for action in range(credit.shape[2]):
                first = action * size
                pooled[:] = 0.0
                for q in range(len(shares)):
                    mean, spread = 0.0, 0.0
                    for k in range(size):
                        weight, link, part = own_mean[run, p, q, first + k], 0.0, shares[q] * x[i, k]
                        for j in range(width):
                            load = loading[run, p, q, first + k, j]
                            weight += load * shared_mean[run, p, j]
                            pooled[j] += part * load
                        for j in range(size):
                            link += own_covariance[run, p, q, first + k, first + j] * x[i, j]
                        mean += weight * x[i, k]
                        spread += link * x[i, k]
                    credit[i, p, action] += shares[q] * 0.5 * math.erfc(-mean / math.sqrt(2 + 2 * spread))
                    variance[i, p, action] += shares[q] ** 2 * spread
                for k in range(width):
                    link = 0.0
                    for j in range(width):
                        link += shared_covariance[run, p, k, j] * pooled[j]
                    variance[i, p, action] += link * pooled[k]
