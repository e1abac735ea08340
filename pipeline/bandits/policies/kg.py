"""Online knowledge gradient: this student's expected credit, plus what the answer is worth to those who follow."""

import numpy as np
from pydantic import Field
from scipy.special import ndtr

from pipeline.bandits.policies._separate import MomentMatched
from pipeline.bandits.policy import Contexts, GaussianParams
from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.latent.links import match_moments


class Params(GaussianParams):
    horizon: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Stands for the number of students still to come. Needed when the class size is unknown."""
    predictive: bool = False
    """Average probabilities over the belief. The paper plugs in its mean."""


class KnowledgeGradient(MomentMatched[Params]):
    Params = Params

    def start(self) -> None:
        if self.problem.students is None and self.params.horizon is None:
            raise UserError("Policy 'kg' needs the class size, or a `horizon` to stand for the students still to come.")
        super().start()

    def scores(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        chance, gradient = self.gradients(runs, contexts)
        horizon = left if self.params.horizon is None else self.params.horizon
        return np.asarray((chance + (horizon or 0) * gradient) @ self.shares)

    def gradients(self, runs: Array, contexts: Contexts) -> tuple[Array, Array]:
        """For each action and question, the chance of a right answer and the expected rise in the best chance."""
        mean, variance = self.project(runs, contexts)
        chance = self._chance(mean, variance)
        ranked = np.sort(chance, axis=1)
        best, second = ranked[:, -1:], ranked[:, -2:-1]
        rival = np.where(chance == best, second, best)

        def best_after(sign: float) -> Array:
            shift, shrink = match_moments(mean, variance, np.array(sign))
            return np.asarray(np.maximum(rival, self._chance(mean + shift * variance, variance - shrink * variance**2)))

        return chance, chance * best_after(1) + (1 - chance) * best_after(-1) - best

    def _chance(self, mean: Array, variance: Array) -> Array:
        return np.asarray(ndtr(mean / np.sqrt(1 + variance) if self.params.predictive else mean))
