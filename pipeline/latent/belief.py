"""What is known of students during a test, and which question would add the most."""

import numpy as np
from scipy.special import ndtri

from pipeline.compiled import Array
from pipeline.latent.calibrate import ProbitModel
from pipeline.latent.links import Curve, match_moments


class Belief:
    """A Gaussian over each student's vector, updated one answer at a time.

    `probit` and `variance` are student x question tables of what that implies, kept in step.
    """

    def __init__(self, model: ProbitModel, students: int) -> None:
        self.model = model
        loadings = model.loadings
        self.mean = np.zeros((students, loadings.shape[1]), loadings.dtype)
        self.covariance = np.tile(np.eye(loadings.shape[1], dtype=loadings.dtype), (students, 1, 1))
        self.probit = np.tile(model.easiness, (students, 1))
        self.variance = np.tile(np.vecdot(loadings, loadings), (students, 1))

    def curve(self, students: Array | int | slice = slice(None), questions: Array | slice = slice(None)) -> Curve:
        return Curve.at(self.probit[students, questions], self.variance[students, questions], self.model.guess)

    def likely_right(self) -> Array:
        """Where the chance is over a half. This is several times cheaper than the chances themselves."""
        halfway = float(ndtri((0.5 - self.model.guess) / (1 - self.model.guess)))
        return np.asarray(self.probit > halfway * np.sqrt(1 + self.variance))

    def absorb(self, students: Array, questions: Array, correct: Array) -> None:
        """Learn one answer from each of `students`, who are distinct and in order."""
        cells, signs = (students, questions), np.where(correct, 1, -1).astype(np.float32)
        update = match_moments(self.probit[cells], self.variance[cells], signs, self.model.guess)
        shift, shrink = (part[:, None] for part in update)
        rows = slice(None) if len(students) == len(self.mean) else students
        link = np.matvec(self.covariance[rows], self.model.loadings[questions])
        reach = link @ self.model.loadings.T
        self.mean[rows] += shift * link
        self.covariance[rows] -= (shrink * link)[:, :, None] * link[:, None]
        self.probit[rows] += shift * reach
        self.variance[rows] -= shrink * reach**2

    def expected_gain(self, student: int, questions: Array, own: float) -> Array:
        """How much asking each of `questions` is expected to cut the squared error in predicting the others.

        `own` is the weight of the error on the asked question itself, which its answer removes.
        """
        curve, loadings = self.curve(student, questions), self.model.loadings[questions]
        links = loadings @ self.covariance[student]
        stakes = curve.slope**2
        everyone = np.vecdot(links @ ((loadings.T * stakes) @ loadings), links)
        others = everyone - stakes * self.variance[student, questions] ** 2
        return np.asarray(curve.information * others + own * curve.chance * (1 - curve.chance))
