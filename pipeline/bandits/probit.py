"""The probit likelihood's derivatives, in forms that hold far into the tails."""

import numpy as np
from scipy.special import erfcx

from pipeline.compiled import Array

_SERIES_BELOW = -100.0


def mills(z: Array) -> Array:
    """The inverse Mills ratio phi(z) / Phi(z), which is the slope of log Phi."""
    return np.asarray(np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2)))


def mills_and_curvature(z: Array) -> tuple[Array, Array]:
    """The slope of log Phi, and minus its second derivative, which lies in [0, 1]."""
    slope = mills(z)
    # In the far tail `z + slope` cancels to noise.
    small = np.minimum(z, _SERIES_BELOW) ** -2.0
    series = 1 - small * (1 - small * (6 - 50 * small))
    return slope, np.where(z < _SERIES_BELOW, series, slope * (z + slope))


def match_moments(mean: Array, variance: Array, signs: Array) -> tuple[Array, Array]:
    """Absorb one answer whose probit has a Gaussian belief. `signs` is 1 if right, -1 if wrong and 0 if missing.

    Returns `shift` and `shrink`. Weights whose covariance with the probit is `u` move by `shift * u`, and their
    covariance falls by `shrink * u u'`.
    """
    spread = np.sqrt(1 + variance)
    slope, curvature = mills_and_curvature(signs * mean / spread)
    return signs * slope / spread, np.abs(signs) * curvature / spread**2
