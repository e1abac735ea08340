"""What is known of students during a test, and which question would add the most."""

import numpy as np
from scipy.special import ndtri

from pipeline.adaptive.bank import Bank
from pipeline.adaptive.link import Curve
from pipeline.compiled import Array


class Belief:
    """A Gaussian over each student's vector, updated one answer at a time.

    `probit` and `variance` are student x question tables of what that implies, kept in step.
    """

    def __init__(self, bank: Bank, students: int) -> None:
        self.bank = bank
        loadings = bank.loadings
        self.mean = np.zeros((students, loadings.shape[1]), loadings.dtype)
        self.covariance = np.tile(np.eye(loadings.shape[1], dtype=loadings.dtype), (students, 1, 1))
        self.probit = np.tile(bank.easiness, (students, 1))
        self.variance = np.tile(np.vecdot(loadings, loadings), (students, 1))

    def curve(self, students: Array | int | slice = slice(None), questions: Array | slice = slice(None)) -> Curve:
        return Curve.at(self.probit[students, questions], self.variance[students, questions], self.bank.guess)

    def likely_right(self) -> Array:
        """Where the chance is over a half. This is several times cheaper than the chances themselves."""
        halfway = float(ndtri((0.5 - self.bank.guess) / (1 - self.bank.guess)))
        return np.asarray(self.probit > halfway * np.sqrt(1 + self.variance))

    def absorb(self, students: Array, questions: Array, correct: Array) -> None:
        """Learn one answer from each of `students`, who are distinct and in order."""
        shift, shrink = (part[:, None] for part in self.curve(students, questions).absorb(correct))
        rows = slice(None) if len(students) == len(self.mean) else students
        link = np.matvec(self.covariance[rows], self.bank.loadings[questions])
        reach = link @ self.bank.loadings.T
        self.mean[rows] += shift * link
        self.covariance[rows] -= (shrink * link)[:, :, None] * link[:, None]
        self.probit[rows] += shift * reach
        self.variance[rows] -= shrink * reach**2

    def worth(self, student: int, questions: Array, own: float) -> Array:
        """How much asking each of `questions` is expected to cut the squared error in predicting the others.

        `own` is the weight of the error on the asked question itself, which its answer removes.
        """
        curve, loadings = self.curve(student, questions), self.bank.loadings[questions]
        links = loadings @ self.covariance[student]
        stakes = curve.slope**2
        everyone = np.vecdot(links @ ((loadings.T * stakes) @ loadings), links)
        others = everyone - stakes * self.variance[student, questions] ** 2
        return np.asarray(curve.information * others + own * curve.chance * (1 - curve.chance))
