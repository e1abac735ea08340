"""The probit and logit links, and what one answer says about a Gaussian belief, in forms that hold in the tails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, log_expit, log_ndtr, ndtr

from pipeline.compiled import Array

LOGIT_SCALE = 1.702
"""Phi(x / LOGIT_SCALE) is within 0.01 of sigmoid(x)."""

_SERIES_BELOW = -100.0
_LEAST_CHANCE = 1e-4


def mills(z: Array) -> Array:
    """The inverse Mills ratio phi(z) / Phi(z), which is the slope of log Phi."""
    return np.asarray((2 / np.pi) ** 0.5 / erfcx(-z / 2**0.5))


def mills_and_curvature(z: Array) -> tuple[Array, Array]:
    """The slope of log Phi, and minus its second derivative, which lies in [0, 1]."""
    slope = mills(z)
    # In the far tail `z + slope` cancels to noise.
    small = np.square(1 / np.minimum(z, _SERIES_BELOW))
    series = 1 - small * (1 - small * (6 - 50 * small))
    return slope, np.where(z < _SERIES_BELOW, series, slope * (z + slope))


def match_moments(
    mean: Array, variance: Array, signs: Array, guess: Array | float | None = None
) -> tuple[Array, Array]:
    """Absorb one answer whose probit has a Gaussian belief. `signs` is 1 if right, -1 if wrong and 0 if missing.

    Returns `shift` and `shrink`. Weights whose covariance with the probit is `u` move by `shift * u`, and their
    covariance falls by `shrink * u u'`. A lucky guess would add variance; it is taken to add none, so that
    covariances stay positive definite.
    """
    spread = np.sqrt(1 + variance)
    z = signs * mean / spread
    slope, curvature = mills_and_curvature(z)
    if guess is not None:
        lucky = (signs > 0) * guess / (guess + (1 - guess) * ndtr(z) + 1e-30)
        slope, curvature = (1 - lucky) * slope, np.maximum((1 - lucky) * (curvature - lucky * slope**2), 0)
    return signs * slope / spread, np.abs(signs) * curvature / spread**2


class Curve(NamedTuple):
    """P(right) = guess + (1 - guess) * Phi(probit) for a Gaussian probit, and its slope in the probit's mean."""

    chance: Array
    slope: Array

    @classmethod
    def at(cls, mean: Array, variance: Array | float, guess: Array | float) -> "Curve":
        spread = (1 + variance) ** 0.5
        z = mean / spread
        chance = np.clip(guess + (1 - guess) * ndtr(z), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return cls(chance, (1 - guess) * (2 * np.pi) ** -0.5 * np.exp(-z * z / 2) / spread)

    @property
    def information(self) -> Array:
        """Fisher information about the probit."""
        return np.asarray(self.slope**2 / (self.chance * (1 - self.chance)))


@dataclass(frozen=True)
class Link:
    """Functions of the signed logit: the log likelihood, its slope, and the Fisher information."""

    chance: Callable[[Array], Array]
    log_chance: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    information: Callable[[Array], Array]
    most_curved: float


LINKS = {
    "probit": Link(ndtr, log_ndtr, mills, lambda z: mills(z) * mills(-z), 1.0),
    "logit": Link(expit, log_expit, lambda z: expit(-z), lambda z: expit(z) * expit(-z), 0.25),
}
