"""U-CPT: Thompson sampling that allows for uncertain contexts, with a Laplace update."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from pipeline.bandits.policies._separate import Separate, outer, symmetric_inverse
from pipeline.bandits.policy import Contexts, GaussianParams, with_partial_credit
from pipeline.compiled import Array
from pipeline.latent.links import mills_and_curvature

_STEPS = 50
_HALVINGS = 40
_TOLERANCE = 1e-13
# A Hessian with less than this share of the prior's curvature in some direction gives way to Gauss-Newton's.
_FLATTEST = 0.05


class Params(GaussianParams):
    gauss_newton: bool = False
    """Leave the second derivative of the probit's argument out of the Hessian."""


class UncertainCpt(Separate[Params]):
    """`root` is a square root of `covariance`, kept for drawing."""

    Params = Params
    samples = True

    def start(self) -> None:
        self.set_prior(self.params.variance)
        self.root = np.sqrt(self.covariance)

    def scores(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        mean = self.mean[runs]
        weights = mean + np.einsum("naqij,naqj->naqi", self.root[runs], self.rng.standard_normal(mean.shape))
        chance = chance_correct(weights.reshape(len(runs), -1, self.size), contexts)
        return np.asarray(chance.reshape(mean.shape[:3]) @ self.shares)

    def learn(self, runs: Array, contexts: Contexts, actions: Array, answers: Array) -> None:
        student, question = np.nonzero(~np.isnan(answers))
        pair, known = (runs[student], actions[student], question), contexts[student]
        fits = _Laplace(self.mean[pair], self.root[pair], known.mean, known.covariance, answers[student, question])
        point = fits.mode()
        _, exact, safe = fits.derivatives(point)
        hessian = safe if self.params.gauss_newton else _if_curved(exact, safe)
        root = fits.root @ np.linalg.cholesky(symmetric_inverse(hessian))
        self.mean[pair], self.root[pair], self.covariance[pair] = fits.weights(point), root, root @ root.mT


def chance_correct(weights: Array, contexts: Contexts) -> Array:
    """The chance of a right answer under weights of shape (students, any, K), averaged over each student's context."""
    spread = np.einsum("npi,npi->np", weights @ contexts.covariance, weights)
    return np.asarray(ndtr((weights @ contexts.mean[:, :, None])[..., 0] / np.sqrt(1 + spread)))


@dataclass(frozen=True)
class _Laplace:
    """Separate Laplace problems, one a row, in coordinates where each prior is standard normal."""

    mean: Array
    root: Array
    context: Array
    noise: Array
    answer: Array

    def __getitem__(self, rows: Array) -> "_Laplace":
        return _Laplace(self.mean[rows], self.root[rows], self.context[rows], self.noise[rows], self.answer[rows])

    def weights(self, point: Array) -> Array:
        return np.asarray(self.mean + _times(self.root, point))

    def loss(self, point: Array) -> Array:
        weights = self.weights(point)
        spread = np.sqrt(1 + _dot(weights, _times(self.noise, weights)))
        z = _dot(self.context, weights) / spread
        return np.asarray(_dot(point, point) / 2 - with_partial_credit(self.answer, lambda signs: log_ndtr(signs * z)))

    def derivatives(self, point: Array) -> tuple[Array, Array, Array]:
        """The loss's gradient, its Hessian, and the Gauss-Newton Hessian."""
        weights, back = self.weights(point), self.root.mT
        pull = _times(self.noise, weights)
        spread = np.sqrt(1 + _dot(weights, pull))[:, None]
        z = _dot(self.context, weights)[:, None] / spread
        slope, curvature = with_partial_credit(self.answer[:, None], lambda signs: _derivatives(z, signs))
        along, pull = _times(back, self.context) / spread, _times(back, pull) / spread**2
        rise = along - z * pull
        safe = np.eye(point.shape[1]) + outer(curvature * rise, rise)
        cross = outer(slope * (along - 1.5 * z * pull), pull)
        bend = cross + cross.mT + (slope * z / spread**2)[..., None] * (back @ self.noise @ self.root)
        return point - slope * rise, safe + bend, safe

    def mode(self) -> Array:
        """Newton's method with a line search, since the loss is not convex."""
        found = np.zeros_like(self.mean)
        rows = np.arange(len(found))
        for _ in range(_STEPS):
            unsettled, point = self[rows], found[rows]
            gradient, exact, safe = unsettled.derivatives(point)
            step = np.linalg.solve(_if_curved(exact, safe), gradient[..., None])[..., 0]
            loss = unsettled.loss(point)
            found[rows] = unsettled._descend(point, step, loss)
            rows = rows[_dot(gradient, step) > np.sqrt(_TOLERANCE) * (1 + loss)]
            if not len(rows):
                break
        return found

    def _descend(self, point: Array, step: Array, loss: Array) -> Array:
        limit = loss + _TOLERANCE * (1 + loss)
        rows = np.flatnonzero(self.loss(point - step) > limit)
        for _ in range(_HALVINGS):
            if not len(rows):
                break
            step[rows] /= 2
            rows = rows[self[rows].loss(point[rows] - step[rows]) > limit[rows]]
        return np.asarray(point - step)


def _derivatives(z: Array, signs: Array) -> tuple[Array, Array]:
    slope, curvature = mills_and_curvature(signs * z)
    return signs * slope, curvature


def _if_curved(exact: Array, safe: Array) -> Array:
    """`exact` where it is safely positive definite, and otherwise `safe`."""
    rest = exact - _FLATTEST * np.eye(exact.shape[1])
    curved = np.ones(len(exact), bool)
    # NumPy's Cholesky fails a whole batch for one matrix, so the pivots are found here.
    while rest.shape[1]:
        curved &= rest[:, 0, 0] > 0
        column = rest[:, 1:, 0] * curved[:, None]
        rest = rest[:, 1:, 1:] - outer(column, column / np.where(curved, rest[:, 0, 0], 1)[:, None])
    return np.where(curved[:, None, None], exact, safe)


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("nij,nj->ni", matrices, vectors))


def _dot(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ni,ni->n", left, right))
