"""Fit a many-dimensional item response model by expectation propagation.

A student is a standard normal vector: general ability, then topics. Each answer is scored against what the student's
*other* answers imply, which gives the gradient of the marginal likelihood. Each topic's strength and the spread of the
questions are fitted too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from pipeline.compiled import Array, in_threads
from pipeline.latent.items import inverses
from pipeline.latent.links import Curve, match_moments

_SWEEPS, _PARTS = 16, 4
_BATCH_CELLS = 1 << 20
# Prior standard deviations: of a question's slope, of its own topic loadings, and of topics' effects on easiness.
_SLOPE_SPREAD = 0.25
_OWN_SPREAD = 0.015
_TOPIC_EFFECT = 0.5
_START_STRENGTH = 0.3
# Starting values go on counting as this many observations, which tiny logs need.
_PRIOR_COUNT = 30.0


@dataclass(frozen=True)
class ProbitModel:
    """P(right) = guess + (1 - guess) * Phi(easiness + loadings . student), for a standard normal student."""

    easiness: Array
    loadings: Array
    guess: float


class _Totals:
    """What one pass over the students says about the parameters. Question columns are easiness, then loadings."""

    def __init__(self, questions: int, dimensions: int) -> None:
        self.gradient, self.information = np.zeros((2, questions, dimensions + 1))
        self.sums, self.squares, self.variances = np.zeros((3, dimensions))
        self.students = 0

    def __iadd__(self, other: "_Totals") -> "_Totals":
        for name, value in vars(other).items():
            vars(self)[name] += value
        return self


class _Batch:
    """Students with similar numbers of answers, padded to one length, and a Gaussian site for each answer."""

    def __init__(self, question: Array, correct: Array, real: Array) -> None:
        self.question, self.real, self.signs = question, real, (2 * correct.astype(np.float32) - 1) * real
        self.precision, self.pull = np.zeros((2, *question.shape), np.float32)
        cells = np.flatnonzero(real)
        self._asked, place = np.unique(question.ravel()[cells], return_inverse=True)
        self._gather = csr_array((np.ones(len(cells), np.float32), (place, cells)), shape=(len(self._asked), real.size))

    def sweep(self, model: ProbitModel, totals: _Totals) -> None:
        loadings = model.loadings[self.question]
        weighted = loadings.mT * self.precision[:, None]
        covariance = inverses(weighted @ loadings + np.eye(loadings.shape[2], dtype=np.float32))
        links = loadings @ covariance
        mean = np.vecmat(self.pull, links)
        probit, variance = np.matvec(loadings, mean), np.vecdot(links, loadings)
        # Take each answer's own site back out, which leaves its cavity.
        stretch = 1 / np.maximum(1 - self.precision * variance, 0.05)
        back = (self.precision * probit - self.pull) * stretch
        probit, variance = probit + back * variance, variance * stretch
        cavity = probit + model.easiness[self.question]
        information = Curve.at(cavity, variance, model.guess).information
        shift, shrink = match_moments(cavity, variance, self.signs, model.guess)
        scale = 1 / np.maximum(1 - shrink * variance, 0.05)
        self.precision += 0.7 * (shrink * scale - self.precision)
        self.pull += 0.7 * ((shift + probit * shrink) * scale - self.pull)

        others = mean[:, None] + links * back[..., None]
        gradient = shift[..., None] * others - (shift * cavity / (1 + variance) * stretch)[..., None] * links
        self._add(totals.gradient, shift, gradient)
        self._add(totals.information, information, information[..., None] * others**2)
        totals.sums += mean.sum(axis=0)
        totals.squares += (mean**2).sum(axis=0)
        totals.variances += np.einsum("sdd->d", covariance)
        totals.students += len(mean)

    def _add(self, table: Array, of_easiness: Array, of_loadings: Array) -> None:
        table[self._asked, 0] += self._gather @ of_easiness.ravel()
        table[self._asked, 1:] += self._gather @ of_loadings.reshape(self.real.size, -1)


def _batches(student: Array, question: Array, correct: Array, dimensions: int) -> Iterator[_Batch]:
    _, starts, lengths = np.unique(student, return_index=True, return_counts=True)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = int(lengths[order[0]])
        size = max(_BATCH_CELLS // (dimensions * max(longest, dimensions)), 1)
        size = min(size, int(np.sum(2 * lengths[order] > longest)))
        chosen, order = order[:size], order[size:]
        real = np.arange(longest) < lengths[chosen, None]
        rows = np.where(real, starts[chosen, None] + np.arange(longest), 0)
        yield _Batch(question[rows], correct[rows], real)


class _Questions:
    """The parameters being fitted. A question that discriminates well does so on its topics too."""

    def __init__(self, topics: Array, guess: float) -> None:
        self.topics, self.guess = topics, guess
        self.easiness, self.slope = np.zeros(len(topics)), np.full(len(topics), 0.8)
        self.strength, self.own = np.full(topics.shape[1], _START_STRENGTH), np.zeros_like(topics)
        self.spread = 0.7

    def model(self) -> ProbitModel:
        loadings = self.slope[:, None] * self._directions()
        loadings[:, 1:] += self.own
        return ProbitModel(self.easiness.astype(np.float32), loadings.astype(np.float32), self.guess)

    def _directions(self) -> Array:
        return np.column_stack([np.ones(len(self.topics)), self.topics * self.strength])

    def step(self, totals: _Totals) -> None:
        gradient, information, directions = totals.gradient, totals.information, self._directions()
        self.easiness, gap = self._shrunk(self.easiness, gradient[:, 0], information[:, 0], self.spread)
        known = np.sum(1 - 1 / (1 + information[:, 0] * self.spread**2))
        self.spread = float(np.sqrt((gap @ gap + _PRIOR_COUNT * 0.7**2) / (known + _PRIOR_COUNT)))
        along = np.vecdot(gradient[:, 1:], directions), np.vecdot(information[:, 1:], directions**2)
        self.slope = np.clip(self._shrunk(self.slope, *along, _SLOPE_SPREAD)[0], 0.05, 3)
        self.own += 0.5 * (gradient[:, 2:] - self.own / _OWN_SPREAD**2) / (information[:, 2:] + _OWN_SPREAD**-2)
        self._standardise(totals)

    def _shrunk(self, value: Array, gradient: Array, information: Array, spread: float) -> tuple[Array, Array]:
        """A Fisher scoring step under a prior whose mean is a ridge fit on the topics; also the gap to that mean."""
        design = np.column_stack([np.full(len(value), 3.0), self.topics * spread * _TOPIC_EFFECT])
        damping = 1 / (1 + information * spread**2)
        gram = (design.T * information * damping) @ design + np.eye(design.shape[1])
        prior = design @ np.linalg.solve(gram, design.T @ ((information * value + gradient) * damping))
        value = value + 0.8 * np.clip((gradient * spread**2 + prior - value) * damping, -1.5, 1.5)
        return value, value - prior

    def _standardise(self, totals: _Totals) -> None:
        """Move the students' mean and scale into the questions. Topics take MacKay's fixed-point step."""
        count = totals.students + _PRIOR_COUNT
        centre = totals.sums[0] / count
        self.easiness += self.slope * centre
        self.slope *= np.sqrt((totals.squares[0] + totals.variances[0] + _PRIOR_COUNT) / count - centre**2)
        known = totals.students - totals.variances[1:]
        ratio = (totals.squares[1:] + _PRIOR_COUNT * (_START_STRENGTH / self.strength) ** 2) / (known + _PRIOR_COUNT)
        self.strength *= np.clip(ratio, 0.5, 2) ** 0.5


def _sweep(model: ProbitModel, batches: list[_Batch]) -> _Totals:
    totals = _Totals(*model.loadings.shape)
    for batch in batches:
        batch.sweep(model, totals)
    return totals


def calibrate(student: Array, question: Array, correct: Array, topics: Array, guess: float) -> ProbitModel:
    """Fit a question for each row of `topics`, from answers that are grouped by student."""
    questions, dimensions = _Questions(topics, guess), topics.shape[1] + 1
    batches = list(_batches(student, question, correct, dimensions))
    parts = [batches[first::_PARTS] for first in range(_PARTS)]
    for sweep in range(_SWEEPS):
        totals, *others = in_threads(partial(_sweep, questions.model()), parts)
        for other in others:
            totals += other
        # The sites start empty, and need two passes before they say anything about the questions.
        if sweep >= 2:
            questions.step(totals)
    return questions.model()
