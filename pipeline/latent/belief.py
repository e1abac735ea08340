"""What is known of students during a test, and which question would add the most."""

import numpy as np
from scipy.special import ndtri

from pipeline.compiled import Array
from pipeline.latent.factors import FactorModel, Sites
from pipeline.latent.links import Curve, match_moments

_SWEEPS = 5


class Belief:
    """A Gaussian over each student's vector, updated one answer at a time.

    `probit` and `variance` are student x question tables of what that implies, kept in step.
    """

    def __init__(self, model: FactorModel, students: int) -> None:
        self.model = model
        loadings = model.loadings
        self.mean = np.zeros((students, loadings.shape[1]), loadings.dtype)
        self.covariance = np.tile(np.eye(loadings.shape[1], dtype=loadings.dtype), (students, 1, 1))
        self.probit = np.tile(model.easiness, (students, 1))
        self.variance = np.tile(np.vecdot(loadings, loadings), (students, 1))

    def curve(self, students: Array | int | slice = slice(None), questions: Array | slice = slice(None)) -> Curve:
        return Curve.at(
            self.probit[students, questions], self.variance[students, questions], self.model.guess[questions]
        )

    def likely_right(self, signs: Array) -> Array:
        """Where the chance is over a half, given the student x question table of answers so far: 1, -1 or 0.

        One pass favours the latest answers. That is harmless in choosing a question, but here the means are refitted.
        """
        model, (student, question) = self.model, np.nonzero(signs)
        place = np.arange(len(student)) - np.searchsorted(student, student)
        asked, results = np.zeros((2, len(signs), place.max(initial=0) + 1), int)
        asked[student, place], results[student, place] = question, signs[student, question]
        probit = model.easiness + Sites(asked, results).settle(model, _SWEEPS).astype(np.float32) @ model.loadings.T
        halfway = ndtri(np.maximum(0.5 - model.guess, 0) / (1 - model.guess))
        return np.asarray(probit > halfway * np.sqrt(1 + self.variance))

    def absorb(self, students: Array, questions: Array, correct: Array) -> None:
        """Learn one answer from each of `students`, who are distinct and in order."""
        cells, signs = (students, questions), np.where(correct, 1, -1).astype(np.float32)
        update = match_moments(self.probit[cells], self.variance[cells], signs, self.model.guess[questions])
        shift, shrink = (part[:, None] for part in update)
        rows = slice(None) if len(students) == len(self.mean) else students
        link = np.matvec(self.covariance[rows], self.model.loadings[questions])
        reach = link @ self.model.loadings.T
        self.mean[rows] += shift * link
        self.covariance[rows] -= (shrink * link)[:, :, None] * link[:, None]
        self.probit[rows] += shift * reach
        self.variance[rows] -= shrink * reach**2

    def expected_gain(self, student: int, questions: Array, own: float, scored: Array | None = None) -> Array:
        """How much asking each of `questions` is expected to cut the squared error in predicting the others.

        `own` is the weight of the error on the asked question itself, which its answer removes. The others are those in
        `scored`, which includes `questions` and by default is them.
        """
        curve, loadings = self.curve(student, questions), self.model.loadings[questions]
        links = loadings @ self.covariance[student]
        reach = curve.slope[:, None] * loadings if scored is None else self._reach(student, scored)
        others = np.vecdot(links @ (reach.T @ reach), links) - (curve.slope * self.variance[student, questions]) ** 2
        return np.asarray(curve.information * others + own * curve.chance * (1 - curve.chance))

    def _reach(self, student: int, questions: Array) -> Array:
        return np.asarray(self.curve(student, questions).slope[:, None] * self.model.loadings[questions])
