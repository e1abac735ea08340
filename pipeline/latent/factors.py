"""Topics beyond general ability: how a student's answers go together once their ability is known.

A student is a standard normal vector: general ability, then topics. Averaged over the topics, each question follows its
own curve, so the only further parameters are the topics' strengths. Expectation propagation scores each answer against
what the student's *other* answers imply, which gives the gradient of the marginal likelihood.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np
from scipy.special import expit

from pipeline.compiled import Array, in_threads
from pipeline.latent.curves import GAPS, INTERCEPT, SLOPE, Responses
from pipeline.latent.items import inverses
from pipeline.latent.links import LOGIT_SCALE, Curve, match_moments
from pipeline.latent.marginal import MarginalFit

_SWEEPS = 7
_BATCH_CELLS, _BATCHES_A_PART = 1 << 18, 12
# Topics that add less than this to the probit's variance, which is 1 without them, are left out.
_NEGLIGIBLE = 0.02
_START_STRENGTH = 0.3
# The starting strength goes on counting as this many students, which tiny logs need.
_PRIOR_COUNT = 30.0


@dataclass(frozen=True)
class FactorModel:
    """P(right) = guess + (1 - guess) * Phi(easiness + loadings . student), with a row for each question."""

    easiness: Array
    loadings: Array
    guess: Array

    @classmethod
    def around(cls, intercept: Array, slope: Array, guess: Array, topics: Array) -> Self:
        """The model with loadings on `topics` whose curves in general ability alone are the given logistic ones."""
        stretch = np.sqrt(1 + np.vecdot(topics, topics)) / LOGIT_SCALE
        parts = intercept * stretch, np.column_stack([slope * stretch, topics]), guess
        return cls(*(part.astype(np.float32) for part in parts))


class Sites:
    """Student x answer tables of the Gaussians that stand in for answers. `signs` is 1, -1, or 0 for padding."""

    def __init__(self, question: Array, signs: Array) -> None:
        self.question, self.signs = question, signs.astype(np.float32)
        self.precision, self.pull = np.zeros((2, *question.shape), np.float32)

    def links(self, loadings: Array) -> Array:
        """Each answer's `loadings` times its student's covariance. The smaller of two matrices is inverted."""
        weighted = loadings.mT * self.precision[:, None]
        identity = np.eye(min(loadings.shape[1:]), dtype=loadings.dtype)
        if loadings.shape[1] < loadings.shape[2]:
            return np.asarray(inverses(loadings @ weighted + identity) @ loadings)
        return np.asarray(loadings @ inverses(weighted @ loadings + identity))

    def students(self, loadings: Array) -> tuple[Array, Array]:
        """Each student's mean and covariance, given the `loadings` of each answer."""
        links = self.links(loadings)
        return np.vecmat(self.pull, links), np.eye(loadings.shape[2]) - (links.mT * self.precision[:, None]) @ loadings

    def refit(self, model: FactorModel, loadings: Array, links: Array) -> tuple[Array, Array]:
        """Step every site. Returns each cavity: the probit's moments, less easiness, from the other answers alone."""
        probit, variance = np.matvec(loadings, np.vecmat(self.pull, links)), np.vecdot(links, loadings)
        stretch = 1 / np.maximum(1 - self.precision * variance, 0.05)
        probit, variance = (probit - self.pull * variance) * stretch, variance * stretch
        easiness, guess = model.easiness[self.question], model.guess[self.question]
        shift, shrink = match_moments(probit + easiness, variance, self.signs, guess)
        scale = 1 / np.maximum(1 - shrink * variance, 0.05)
        self.precision += 0.7 * (shrink * scale - self.precision)
        self.pull += 0.7 * ((shift + probit * shrink) * scale - self.pull)
        return probit, variance

    def settle(self, model: FactorModel, sweeps: int) -> Array:
        """Fit the sites, on which the answers' order has no bearing, and return each student's mean."""
        loadings = model.loadings[self.question]
        for _ in range(sweeps):
            self.refit(model, loadings, self.links(loadings))
        return np.asarray(np.vecmat(self.pull, self.links(loadings)))


def _sweep(model: FactorModel, slope: Array, centre: float, batches: list[Sites]) -> tuple[Array, Array]:
    """The students' moments, and each question's information with its gradient as one more column."""
    moments, answers = np.zeros((3, model.loadings.shape[1])), []
    for batch in batches:
        loadings, real = model.loadings.take(batch.question, axis=0), batch.signs != 0
        links = batch.links(loadings)
        mean, known = np.vecmat(batch.pull, links), np.tensordot(batch.precision, links * loadings, 2)
        moments += mean.sum(axis=0), (mean**2).sum(axis=0), len(mean) - known
        answers.append([each[real] for each in (batch.question, batch.signs > 0, *batch.refit(model, loadings, links))])
    question, right, probit, variance = map(np.concatenate, zip(*answers, strict=True))
    stretch = np.sqrt(1 + np.vecdot(model.loadings[:, 1:], model.loadings[:, 1:]))[question] / LOGIT_SCALE
    whole, guess = probit + model.easiness[question], model.guess[question]
    chance, rise = Curve.at(whole, variance, guess)
    by_slope = (probit - whole * variance / (1 + variance)) / slope[question] + centre * stretch
    terms = np.array([rise * stretch, rise * by_slope, (1 - chance) * guess, right - chance])
    terms /= np.sqrt(chance * (1 - chance))
    products = [[np.bincount(question, row * column, len(slope)) for row in terms[:GAPS]] for column in terms]
    return moments, np.transpose(products)


def _batches(responses: Responses, dimensions: int) -> Iterator[Sites]:
    """Students with similar numbers of answers, padded to one length."""
    question, correct = responses.question, responses.level >= responses.right_from[responses.question]
    _, starts, lengths = np.unique(responses.student, return_index=True, return_counts=True)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = int(lengths[order[0]])
        size = max(_BATCH_CELLS // (dimensions * longest), 1)
        size = min(size, int(np.sum(lengths[order] > 0.8 * longest)))
        chosen, order = order[:size], order[size:]
        real = np.arange(longest) < lengths[chosen, None]
        rows = np.where(real, starts[chosen, None] + np.arange(longest), 0)
        yield Sites(question[rows], (2 * correct[rows] - 1) * real)


def with_topics(fit: MarginalFit, directions: Array) -> tuple[MarginalFit, Array]:
    """Each question's loadings on the topics, and its curve refitted beside them.

    A question that discriminates well does so on its topics too. Curves need refitting only where students meet
    different questions, so that each one's topics do not average out. Graded ones are kept, since only right and wrong
    are used here.
    """
    params, prior, strength = fit.params.copy(), deepcopy(fit.prior), np.full(directions.shape[1], _START_STRENGTH)
    batches = list(_batches(fit.responses, len(strength) + 1))
    parts = [batches[at : at + _BATCHES_A_PART] for at in range(0, len(batches), _BATCHES_A_PART)]
    students = sum(len(batch.question) for batch in batches)
    refit = params.shape[1] == GAPS and 2 * len(fit.responses.question) < students * len(params)
    for sweep in range(_SWEEPS + 1):
        intercept, slope, guess = params.T[:GAPS]
        topics = slope[:, None] * fit.spread / LOGIT_SCALE * directions * strength
        if np.vecdot(topics, topics).mean() < _NEGLIGIBLE:
            return fit, topics[:, :0].astype(np.float32)
        if sweep == _SWEEPS:
            break
        model = FactorModel.around(intercept + slope * fit.mean, slope * fit.spread, expit(guess), topics)
        totals = in_threads(partial(_sweep, model, slope, fit.mean), parts)
        (sums, squares, variances), products = (reduce(np.add, each) for each in zip(*totals, strict=True))
        # The sites start empty, and need two passes before they say anything.
        if sweep < 2:
            continue
        # Twice MacKay's fixed-point step, which alone takes 20 sweeps to settle.
        ratio = squares[1:] + _PRIOR_COUNT * (_START_STRENGTH / strength) ** 2
        strength *= np.clip(ratio / (students - variances[1:] + _PRIOR_COUNT), 0.5, 2)
        if refit:
            params += prior.step(params, products[:, :, GAPS], products[:, :, :GAPS])[0]
        if refit and not fit.anchored:
            count = students + _PRIOR_COUNT
            params[:, INTERCEPT] += params[:, SLOPE] * sums[0] / count
            params[:, SLOPE] *= np.sqrt((squares[0] + variances[0] + _PRIOR_COUNT) / count - (sums[0] / count) ** 2)
    return replace(fit, params=params, prior=prior), topics.astype(np.float32)
