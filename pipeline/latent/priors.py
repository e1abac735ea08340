"""Item priors from what questions look like, on top of those from their subjects.

A question's easiness is its subjects' mean, plus a linear trend in its `traits`, plus a Gaussian process over likeness.
The process is read from the nearest questions alone (local kriging), so time is linear in the number of questions. No
question is its own neighbour, so the weights of trend and process are fitted out of sample, and fall to nothing where
wording says nothing.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array
from pipeline.latent.items import Items
from pipeline.latent.likeness import Alike

# The variance that a question shares with no other, relative to the process's.
_NUGGET = 0.25
_LEAST_KNOWN = 0.02
_QUESTIONS_A_CALL = 4_096


@dataclass(frozen=True)
class ContentPrior:
    """What the answered questions say of others.

    Attributes:
        gaps: A row for each question: how far its parameters lie from their subjects' prior and the trend.
        noise: The variance of the gap in easiness, relative to the process's. It is infinite with no answers.
        trend: The weight of each trait.
        scales: The weight of the process's mean, and of its variance.
    """

    gaps: Array
    noise: Array
    trend: Array
    scales: Array

    def moved(self, items: Items, alike: Alike, traits: Array) -> Items:
        """`items`, which stand at their subjects' priors, at those that their content gives."""
        shift, left = _kriged(alike, self.gaps, self.noise)
        mean, spread = items.mean + self.scales[0] * shift, items.spread.copy()
        mean[:, 0] += traits @ self.trend
        spread[:, 0] = self.scales[1] * left
        return Items(mean, spread, items.prior)


def fit_content_prior(items: Items, usual: Items, alike: Alike, traits: Array) -> tuple[Items, ContentPrior]:
    """`items` as they would be under a prior that knows their content. `usual` has them at their subjects' priors."""
    variance = items.prior[-1, 0]
    known = np.clip(1 - items.spread / usual.spread, 0, 1 - 1e-6)
    answered = known[:, 0] > _LEAST_KNOWN
    share = np.where(answered, known[:, 0], 0)
    with np.errstate(divide="ignore"):
        noise = variance * (1 / share - 1)
    gaps = items.mean - usual.mean
    observed = gaps[:, 0] / np.maximum(share, _LEAST_KNOWN) * answered
    trend = _ridge(traits, observed, share / variance, 0.02)
    gaps[:, 0] = observed - traits @ trend
    relative_noise = noise / (0.75 * variance)
    shift, left = _kriged(alike, gaps, relative_noise)
    weight = float(np.clip(_ridge(shift[:, :1], gaps[:, 0], share / variance, 1.0)[0], 0, 1.5))
    scale = _variance_scale(gaps[:, 0] - weight * shift[:, 0], left, noise, variance)
    prior = ContentPrior(gaps.astype(np.float32), relative_noise, trend, np.array([weight, scale]))

    mean, spread = items.mean + (1 - known) * weight * shift, items.spread.copy()
    centre, wide = traits @ trend + weight * shift[:, 0], scale * left
    trust = wide / (wide + noise)
    mean[:, 0], spread[:, 0] = usual.easiness + centre + trust * (observed - centre), wide * (1 - trust)
    return Items(mean, spread, items.prior), prior


def _kriged(alike: Alike, gaps: Array, noise: Array) -> tuple[Array, Array]:
    """The process's mean for each question and parameter, and the variance that is left."""
    shift, left = np.zeros((len(alike.found), gaps.shape[1])), np.empty(len(alike.found))
    for first in range(0, len(left), _QUESTIONS_A_CALL):
        span = slice(first, first + _QUESTIONS_A_CALL)
        near = alike[span]
        apart = np.where(near.found < 0, np.inf, noise[near.found])
        system = near.among + (_NUGGET + np.minimum(apart, 1e9))[:, :, None] * np.eye(apart.shape[1])
        weights = np.linalg.solve(system, near.likeness[:, :, None])[:, :, 0]
        shift[span] = np.einsum("qk,qkp->qp", weights, gaps[near.found])
        left[span] = 1 + _NUGGET - (weights * near.likeness).sum(axis=1)
    return shift, left


def _ridge(inputs: Array, outputs: Array, precision: Array, variance: float) -> Array:
    weighted = inputs.T * precision
    return np.asarray(np.linalg.solve(weighted @ inputs + np.eye(len(weighted)) / variance, weighted @ outputs))


def _variance_scale(errors: Array, left: Array, noise: Array, usual: float) -> float:
    """The multiple of `left` that accounts for the errors, by MacKay's fixed point. A few questions keep it `usual`."""
    scale = usual
    for _ in range(10):
        trust = scale * left / (scale * left + noise)
        scale = (((trust * errors) ** 2 / left).sum() + 10 * usual) / (trust.sum() + 10)
    return float(scale)
