"""A live adaptive test of one student."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import ValidationError

from pipeline.adaptive.bank import Bank
from pipeline.adaptive.mastery import Mastery, subject_mastery
from pipeline.adaptive.rules import Rules
from pipeline.compiled import Array
from pipeline.config.params import first_fault
from pipeline.errors import UserError, nearest
from pipeline.files import write_json
from pipeline.latent.belief import Belief
from pipeline.latent.curves import moments, posterior
from pipeline.latent.marginal import SCORING_GRID

_LEAST_CHANCE = 1e-9


@dataclass(frozen=True)
class Ability:
    """In standard deviations from the mean of the students that the bank was calibrated on."""

    mean: float
    error: float


class _Saved(Rules):
    version: Literal[1, 2]
    questions: list[str] | None
    answers: list[tuple[str, bool | None]]
    waiting: str | None = None
    counted: bool = False


class Session:
    """Ask `next_question()` and `record` its result, until there is no next question.

    Args:
        bank: From `Bank.load("outputs/bank.npz")`.
        questions: Use only these ids. The default is the whole bank.
        rules: `length`, `precision`, `cut`, `certainty`, `min_length`, `quotas` and `exposure`, as in `Rules`.
    """

    def __init__(self, bank: Bank, *, questions: Iterable[str | int] | None = None, **rules: Any) -> None:
        try:
            self.rules = Rules(**rules)
        except ValidationError as error:
            raise UserError(first_fault(error, Rules)) from None
        self.bank = bank
        self.answers: dict[str, bool | None] = {}
        """Each question so far, in order, with its result. A skipped one has None."""
        self._belief, self._answered = Belief(bank.model, 1), np.full(len(bank), -1)
        self._waiting: str | None = None
        self._counted = False
        self._only = None if questions is None else [str(question) for question in questions]
        self._open = np.full(len(bank), self._only is None)
        self._open[[self._place(question) for question in self._only or ()]] = True
        self._open &= ~bank.withheld
        self._quotas = [(self._members(subject, quota), quota) for subject, quota in self.rules.quotas.items()]
        share, length = self.rules.exposure, self.rules.length or self.rules.min_length
        if share and length > share * (size := int(np.sum(~bank.withheld))) + 1e-9 and share < 1:
            raise UserError(f"Tests of {length} from {size} questions need an exposure of {min(length / size, 1):.2f}.")

    @property
    def answered(self) -> int:
        return int(np.sum(self._answered >= 0))

    @property
    def stopped(self) -> Literal["length", "precision", "pass", "fail", "no questions left"] | None:
        """Why the test is over, or None while it goes on."""
        rules = self.rules
        may_stop = self.answered >= rules.min_length and not any(quota >= 1 for _, _, quota in self._owed())
        if may_stop and rules.cut is not None and self.answered:
            chance = self.chance_above(rules.cut)
            if max(chance, 1 - chance) >= rules.certainty:
                return "pass" if chance > 0.5 else "fail"
        if rules.length is not None and self.answered >= rules.length:
            return "length"
        if may_stop and rules.precision is not None and self.ability().error <= rules.precision:
            return "precision"
        return None if self._open.any() else "no questions left"

    def next_question(self) -> str | None:
        """The id to ask, or None once stopped. It stays the same until something is recorded."""
        if self.stopped:
            return None
        if self._waiting is None:
            owed = max(self._owed(), key=lambda each: each[0], default=None)
            places = np.flatnonzero(self._open if owed is None else self._open & owed[1])
            self._waiting = self._rationed(places, limit) if (limit := self.rules.exposure) else self._best(places)
        return self._waiting

    def record(self, question: str | int, correct: bool | int | None) -> None:
        """Learn the result of any question in the bank. None skips it. Either way it is not asked again."""
        place = self._place(question)
        if str(question) in self.answers:
            raise UserError(f"Question '{question}' is already recorded in this session.")
        if correct not in (True, False, None):
            raise UserError(f"A result is True, False or None for a skip, not {correct!r}.")
        if correct is not None:
            self._belief.absorb(np.zeros(1, int), np.array([place]), np.array([correct]))
            self._answered[place] = correct
        self.answers[str(question)] = None if correct is None else bool(correct)
        self._open[place], self._waiting = False, None

    def ability(self) -> Ability:
        """The posterior's mean and standard deviation."""
        return Ability(*(float(moment.round(9)) + 0.0 for moment in moments(self._posterior(), SCORING_GRID)))

    def chance_above(self, cut: float) -> float:
        """The chance that the student's ability is above `cut`."""
        weights = self._posterior()
        return float(1 - np.interp(cut, SCORING_GRID, np.cumsum(weights) - weights / 2))

    def mastery(self) -> list[Mastery]:
        """Every subject that has questions, the most asked first."""
        places = np.flatnonzero(self._answered >= 0)
        return subject_mastery(self.bank, places, self._answered[places])

    def save(self, path: str | Path) -> None:
        """Write the rules and the answers so far as JSON."""
        state = {"questions": self._only, "answers": list(self.answers.items()), "waiting": self._waiting}
        write_json(Path(path), {"version": 2, **self.rules.model_dump(), **state, "counted": self._counted})

    @classmethod
    def load(cls, path: str | Path, bank: Bank, **rules: Any) -> Self:
        """Resume a saved session, with any `rules` changed. The bank may have been recalibrated since."""
        try:
            saved = _Saved.model_validate_json(Path(path).read_bytes())
        except ValidationError as error:
            raise UserError(f"{path} is not a session that this release can read: {first_fault(error)}") from None
        session = cls(bank, questions=saved.questions, **saved.model_dump(include=set(Rules.model_fields)) | rules)
        for question, correct in saved.answers:
            session.record(question, correct)
        session._counted = saved.counted
        if saved.waiting in bank.places and session._open[session._place(saved.waiting or "")]:
            session._waiting = saved.waiting
        return session

    def _posterior(self) -> Array:
        places = np.flatnonzero(self._answered >= 0)
        chance = self.bank.chance(places, SCORING_GRID)
        likelihood = np.where(self._answered[places, None], chance, 1 - chance)
        return posterior(np.log(np.maximum(likelihood, _LEAST_CHANCE)).sum(axis=0), SCORING_GRID)

    def _owed(self) -> list[tuple[float, Array, float]]:
        """How many questions each quota is behind by, its subject's questions, and the quota, if it can be served."""
        answered, length = self._answered >= 0, self.rules.length
        owed = []
        for members, quota in self._quotas:
            has = np.sum(answered & members)
            behind = (quota if quota >= 1 else quota * (self.answered + 1)) - has
            if behind > 1e-9 and (self._open & members).any():
                # With a known length, what a share comes to in whole questions is served before any rounding up.
                spare = quota < 1 and length is not None and has >= np.floor(quota * length + 1e-9)
                owed.append((behind - spare, members, quota))
        return owed

    def _best(self, places: Array, weights: Array | None = None) -> str:
        """The question that says most about the others. Thinly answered ones come only after all the rest."""
        trusted = ~self.bank.thin[places] if not self.bank.thin[places].all() else np.ones(len(places), bool)
        # Its own error counts for a little, which decides when no other is left.
        gain = self._belief.expected_gain(0, places[trusted], own=1e-6, scored=np.flatnonzero(self._open))
        return str(self.bank.questions[places[trusted][np.argmax(gain * (1 if weights is None else weights[trusted]))]])

    def _rationed(self, places: Array, limit: float) -> str:
        """Each question's gain is scaled by the root of what is left of its allowance, which spreads the use."""
        with self.bank.usage.updating() as counts:
            counts.tests += not (self._counted and counts.tests)
            asked = np.array([counts.asked.get(question, 0) for question in self.bank.questions[places].tolist()])
            left = 1 - asked / (limit * counts.tests)
            free = left > 1e-9
            question = (
                self._best(places[free], left[free] ** 0.5) if free.any() else self._best(places[asked == asked.min()])
            )
            counts.asked[question] = counts.asked.get(question, 0) + 1
        self._counted = True
        return question

    def _members(self, subject: str, quota: float) -> Array:
        bank = self.bank
        if subject not in bank.subjects:
            hint = nearest(subject, bank.subjects.tolist()) if len(bank.subjects) else "It has no subjects."
            raise UserError(f"The bank has no subject '{subject}'. {hint}")
        members = np.isin(np.arange(len(bank)), bank.members[0, bank.subjects[bank.members[1]] == subject])
        if (size := np.sum(members & self._open)) < (quota if quota >= 1 else quota * (self.rules.length or 1)):
            raise UserError(f"The quota for '{subject}' cannot be met: it has {size} questions that may be asked.")
        return members

    def _place(self, question: str | int) -> int:
        if str(question) not in self.bank.places:
            raise UserError(f"The bank has no question '{question}'.")
        return self.bank.places[str(question)]
