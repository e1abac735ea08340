"""A live adaptive test of one student."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, ValidationError
from scipy.sparse import csr_array

from pipeline.adaptive.bank import Bank
from pipeline.config.params import Settings, first_fault
from pipeline.errors import UserError
from pipeline.files import write_json
from pipeline.latent.belief import Belief
from pipeline.latent.links import Curve

_Z90 = 1.645


@dataclass(frozen=True)
class Ability:
    """In standard deviations from the mean of the students that the bank was calibrated on."""

    mean: float
    error: float


@dataclass(frozen=True)
class Mastery:
    """The expected share of a subject's questions that the student would get right, with a 90% interval."""

    subject: str
    share: float
    low: float
    high: float
    asked: int


class _Saved(Settings):
    version: Literal[1]
    length: int | None = Field(ge=0)
    precision: float | None = Field(gt=0, allow_inf_nan=False)
    questions: list[str] | None
    answers: list[tuple[str, bool | None]]


class Session:
    """Ask `next_question()` and `record` its result, until there is no next question.

    Args:
        bank: From `Bank.load("outputs/bank.npz")`.
        length: Stop after this many answers.
        precision: Stop once the standard error of ability is this small. It starts at 1.
        questions: Use only these ids. The default is the whole bank.
    """

    def __init__(
        self,
        bank: Bank,
        *,
        length: int | None = None,
        precision: float | None = None,
        questions: Iterable[str | int] | None = None,
    ) -> None:
        if length is not None and not (isinstance(length, int) and length >= 0):
            raise UserError(f"The length must be a whole number, 0 or more, not {length!r}.")
        if precision is not None and not 0 < precision < np.inf:
            raise UserError(f"The precision must be a standard error above 0, such as 0.35, not {precision!r}.")
        self.bank, self.length, self.precision = bank, length, precision
        self.answers: dict[str, bool | None] = {}
        """Each question so far, in order, with its result. A skipped one has None."""
        self._belief = Belief(bank, 1)
        self._only = None if questions is None else [str(question) for question in questions]
        self._open = np.full(len(bank), self._only is None)
        self._open[[self._place(question) for question in self._only or ()]] = True

    @property
    def answered(self) -> int:
        return sum(result is not None for result in self.answers.values())

    @property
    def stopped(self) -> Literal["length", "precision", "no questions left"] | None:
        """Why the test is over, or None while it goes on."""
        if self.length is not None and self.answered >= self.length:
            return "length"
        if self.precision is not None and self.ability().error <= self.precision:
            return "precision"
        return None if self._open.any() else "no questions left"

    def next_question(self) -> str | None:
        """The id to ask, or None once stopped. Thinly answered questions come only after all the others."""
        if self.stopped:
            return None
        trusted = self._open & ~self.bank.thin
        places = np.flatnonzero(trusted if trusted.any() else self._open)
        return str(self.bank.questions[places[self._belief.expected_gain(0, places, own=0).argmax()]])

    def record(self, question: str | int, correct: bool | int | None) -> None:
        """Learn the result of any question in the bank. None skips it. Either way it is not asked again."""
        place = self._place(question)
        if str(question) in self.answers:
            raise UserError(f"Question '{question}' is already recorded in this session.")
        if correct not in (True, False, None):
            raise UserError(f"A result is True, False or None for a skip, not {correct!r}.")
        if correct is not None:
            self._belief.absorb(np.zeros(1, int), np.array([place]), np.array([correct]))
        self.answers[str(question)] = None if correct is None else bool(correct)
        self._open[place] = False

    def ability(self) -> Ability:
        return Ability(float(self._belief.mean[0, 0]), float(np.sqrt(self._belief.covariance[0, 0, 0])))

    def mastery(self) -> list[Mastery]:
        """Every subject that has questions, the most asked first."""
        bank, (question, subject) = self.bank, self.bank.members
        sizes = np.bincount(subject, minlength=len(bank.subjects))
        average = csr_array((1 / sizes[subject], (subject, question)), shape=(len(sizes), len(bank)))
        # Each question's probit is split into a part that moves with its subject's mean, and a remainder.
        direction = average @ bank.loadings
        link = direction @ self._belief.covariance[0]
        link /= np.sqrt(np.maximum(np.vecdot(link, direction), 1e-12))[:, None]
        shared = np.vecdot(bank.loadings[question], link[subject])
        probit, variance = self._belief.probit[0, question], self._belief.variance[0, question]
        ends = (Curve.at(probit + z * shared, np.maximum(variance - shared**2, 0), bank.guess) for z in (-_Z90, _Z90))
        curves = (Curve.at(probit, variance, bank.guess), *ends)
        share, low, high = (np.bincount(subject, curve.chance / sizes[subject]) for curve in curves)
        answered = [bank.places[each] for each, result in self.answers.items() if result is not None]
        asked = np.bincount(subject[np.isin(question, answered)], minlength=len(sizes))
        return [
            Mastery(str(bank.subjects[at]), float(share[at]), float(low[at]), float(high[at]), int(asked[at]))
            for at in np.argsort(-asked, kind="stable")
            if sizes[at]
        ]

    def save(self, path: str | Path) -> None:
        """Write the limits and the answers so far as JSON."""
        limits = {"length": self.length, "precision": self.precision, "questions": self._only}
        write_json(Path(path), {"version": 1, **limits, "answers": list(self.answers.items())})

    @classmethod
    def load(cls, path: str | Path, bank: Bank) -> Self:
        """Resume a saved session. Its answers are replayed, so the bank may have been recalibrated since."""
        try:
            saved = _Saved.model_validate_json(Path(path).read_bytes())
        except ValidationError as error:
            raise UserError(f"{path} is not a session that this release can read: {first_fault(error)}") from None
        session = cls(bank, length=saved.length, precision=saved.precision, questions=saved.questions)
        for question, correct in saved.answers:
            session.record(question, correct)
        return session

    def _place(self, question: str | int) -> int:
        if str(question) not in self.bank.places:
            raise UserError(f"The bank has no question '{question}'.")
        return self.bank.places[str(question)]
