"""The paper's model: a Gaussian belief about the weights of each (action, question) pair, learned apart."""

from typing import TypeVar

import numpy as np

from pipeline.bandits.policy import Contexts, GaussianParams, PaperParams, Policy, with_partial_credit
from pipeline.compiled import Array
from pipeline.latent.links import match_moments

P = TypeVar("P", bound=PaperParams)
G = TypeVar("G", bound=GaussianParams)


class Separate(Policy[P]):
    """`mean` is (runs, actions, questions, K), and `covariance` has one more K."""

    def set_prior(self, variance: float) -> None:
        pairs = (self.runs, self.problem.actions, self.problem.questions)
        self.mean = np.zeros((*pairs, self.size))
        self.covariance = np.tile(variance * np.eye(self.size), (*pairs, 1, 1))

    def project(self, runs: Array, contexts: Contexts) -> tuple[Array, Array]:
        """The mean and variance of `context . weights` for each student, action and question."""
        x, shape = contexts.mean, (len(runs), *self.mean.shape[1:3])
        mean = self.mean[runs].reshape(len(runs), -1, self.size) @ x[:, :, None]
        variance = self.covariance[runs].reshape(len(runs), -1, self.size**2) @ outer(x, x).reshape(len(runs), -1, 1)
        return mean.reshape(shape), np.maximum(variance, 0).reshape(shape)

    def project_played(self, runs: Array, x: Array, actions: Array) -> tuple[Array, Array, Array]:
        """As `project`, for the played action only, and also the covariance of the weights with that product."""
        link = np.einsum("nqij,nj->nqi", self.covariance[runs, actions], x)
        return np.einsum("nqi,ni->nq", self.mean[runs, actions], x), np.einsum("nqi,ni->nq", link, x), link

    def move(self, runs: Array, actions: Array, link: Array, shift: Array, shrink: Array) -> None:
        self.mean[runs, actions] += shift[..., None] * link
        self.covariance[runs, actions] -= shrink[..., None, None] * outer(link, link)


class MomentMatched(Separate[G]):
    """Probit beliefs, updated in closed form."""

    def start(self) -> None:
        self.set_prior(self.params.variance)

    def learn(self, runs: Array, contexts: Contexts, actions: Array, answers: Array) -> None:
        mean, variance, link = self.project_played(runs, contexts.mean, actions)
        shift, shrink = with_partial_credit(answers, lambda signs: match_moments(mean, variance, signs))
        self.move(runs, actions, link, shift, shrink)


def outer(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("...i,...j->...ij", left, right))


def symmetric_inverse(matrices: Array) -> Array:
    inverse = np.linalg.inv(matrices)
    return np.asarray((inverse + inverse.mT) / 2)
