"""The response curve, P(right) = guess + (1 - guess) * Phi(probit), when the probit is known only as a Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pipeline.compiled import Array

# Nobody is certain to be right or wrong, which keeps every update finite.
_FLOOR = 1e-4


class Curve(NamedTuple):
    """The chance of a right answer, its slope in the probit's mean, and minus its second derivative over the slope."""

    chance: Array
    slope: Array
    bend: Array

    @classmethod
    def at(cls, mean: Array, variance: Array, guess: float) -> "Curve":
        spread = np.sqrt(1 + variance)
        z = mean / spread
        chance = np.clip(guess + (1 - guess) * ndtr(z), _FLOOR, 1 - _FLOOR)
        return cls(chance, (1 - guess) * (2 * np.pi) ** -0.5 * np.exp(-z * z / 2) / spread, z / spread)

    @property
    def information(self) -> Array:
        """Fisher information about the probit."""
        return np.asarray(self.slope**2 / (self.chance * (1 - self.chance)))

    def absorb(self, correct: Array) -> tuple[Array, Array]:
        """Match moments after an answer.

        Whatever has covariance `u` with the probit moves by `shift * u`, and loses `shrink * u u'` of covariance. A
        lucky guess would add variance; it is taken to add none, so that covariances stay positive definite.
        """
        shift = self.slope / (self.chance - (correct == 0))
        return shift, np.maximum(shift * (shift + self.bend), 0)
