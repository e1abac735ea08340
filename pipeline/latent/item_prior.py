"""The prior of the logistic curves' parameters, which is fitted along with them.

Intercepts, slopes and guessing each follow a Student's t about a ridge regression on the question's topics. Its heavy
tails let a question that is unlike the rest, such as a reversed one, keep its own values.
"""

import numpy as np
from scipy.special import logit

from pipeline.compiled import Array
from pipeline.latent.curves import GAPS, GUESS

_FREEDOM = 8
# Standard deviations for the intercept, slope and guess: of the centre, of a topic's effect, and between questions.
_OF_CENTRE, _OF_TOPIC, _USUAL = np.array([[3.0, 1.0, 1.0], [0.5, 0.15, 1e-3], [1.2, 0.55, 0.5]])
_USUAL_SLOPE = 1.3
# A spread's usual value counts as this many questions. Answers say almost nothing of the spread of guessing.
_USUAL_COUNT = np.array([5, 5, 1e6])
_HELD = 1e12
_LONGEST_STEP = 0.7


class ItemPrior:
    """`held` gives the values of parameters that are not fitted, and is NaN elsewhere."""

    def __init__(self, topics: Array, held: Array, usual_guess: float) -> None:
        self.design = np.column_stack([np.ones(len(topics)), topics])
        self.held, self.fitted = held, np.isnan(held[:, :GAPS])
        self.centre = np.array([0.0, _USUAL_SLOPE, logit(usual_guess)])
        self.effects = np.zeros((GAPS, self.design.shape[1]))
        self.penalty = np.column_stack([_OF_CENTRE, *[_OF_TOPIC] * topics.shape[1]]) ** -2.0
        self.spread, self.weight = _USUAL.copy(), np.ones(self.fitted.shape)

    def means(self) -> Array:
        means = np.zeros_like(self.held)
        means[:, :GAPS] = self.centre + self.design @ self.effects.T
        return np.where(np.isnan(self.held), means, self.held)

    def precisions(self) -> Array:
        precisions = np.full_like(self.held, 0.5)
        precisions[:, :GAPS] = self.weight / self.spread**2
        return np.where(np.isnan(self.held), precisions, _HELD)

    def step(self, params: Array, gradient: Array, information: Array) -> tuple[Array, Array]:
        """One Fisher scoring step of the parameters and of this prior. Returns the move and its standard errors."""
        # Near no guessing, the likelihood bends far more than its Fisher information says.
        information[:, GUESS, GUESS] += np.maximum(-gradient[:, GUESS], 0)
        covariance, follows, system = self._linked(information)
        precisions, means = self.precisions(), self.means()
        move = np.matvec(covariance, gradient - precisions * (params - means))
        pull = (self.fitted * (precisions * (params + move - means))[:, :GAPS]).T @ self.design
        change = np.linalg.solve(system, (pull - self.penalty * self.effects).ravel()).reshape(pull.shape)
        change /= max(abs(self.design @ change.T).max() / _LONGEST_STEP, 1)
        self.effects += change
        move += np.matvec(follows, self.design @ change.T)
        move /= np.maximum(abs(move).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        variances = np.einsum("qpp->qp", covariance)
        self._refit_spread((params + move - self.means())[:, :GAPS], variances[:, :GAPS])
        return move, np.sqrt(variances)

    def covariances(self, information: Array) -> Array:
        """Each question's posterior covariance, with the uncertainty of the regression included."""
        covariance, follows, system = self._linked(information)
        size = self.design.shape[1]
        of_effects = np.linalg.inv(system).reshape(GAPS, size, GAPS, size).swapaxes(1, 2)
        of_means = np.array([[np.vecdot(self.design @ each, self.design) for each in row] for row in of_effects]).T
        return np.asarray(covariance + follows @ of_means @ follows.mT)

    def _linked(self, information: Array) -> tuple[Array, Array, Array]:
        """Each question's covariance, how it follows its prior's means, and the information about the effects."""
        precisions = self.precisions()
        covariance = np.linalg.inv(information + precisions[:, :, None] * np.eye(precisions.shape[1]))
        ties = self.fitted * precisions[:, :GAPS]
        follows = covariance[:, :, :GAPS] * ties[:, None]
        weights = ties[:, :, None] * (np.eye(GAPS) - follows[:, :GAPS])
        design = self.design.astype(np.float32)
        system = np.block([[(design.T * each) @ design for each in row] for row in weights.T.astype(np.float32)])
        return covariance, follows, system + np.diag(self.penalty.ravel())

    def _refit_spread(self, gaps: Array, variances: Array) -> None:
        """MacKay's fixed-point step, then each question's weight under the t."""
        known = self.fitted * (1 - variances * self.weight / self.spread**2)
        squares = (self.fitted * self.weight * gaps**2).sum(axis=0)
        self.spread = np.sqrt((squares + _USUAL_COUNT * _USUAL**2) / (known.sum(axis=0) + _USUAL_COUNT))
        self.weight = (_FREEDOM + 1) / (_FREEDOM + (gaps**2 + variances) / self.spread**2)
