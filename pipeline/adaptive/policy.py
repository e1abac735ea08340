"""The contract of a question-choosing policy, which is the challenge's three methods.

Their arguments are student x question tables. `masked_data` holds each revealed option from 1 up, and 0 or less
elsewhere; `masked_binary_data` holds 1 for a revealed right answer; `can_query` marks what may be asked.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pipeline.adaptive.bank import Bank
from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.latent.belief import Belief

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Answers:
    """One answer per student and question, grouped by student. Options count from 1."""

    student: Array
    question: Array
    option: Array
    correct: Array

    @classmethod
    def of(cls, rows: "pl.DataFrame") -> "Answers":
        """From rows of a log. An answer with no recorded option counts as option 1."""
        option = rows["option"].fill_null(0).to_numpy() + 1 if "option" in rows else np.ones(rows.height, np.int8)
        return cls(rows["student"].to_numpy(), rows["question"].to_numpy(), option, rows["correct"].to_numpy())


class Policy(ABC):
    """A new policy is a file in policies/ with a subclass named after it. Each test gets a fresh one."""

    Params: ClassVar[type[Settings]] = Settings

    def __init__(self, bank: Bank, learned: Mapping[str, Array], seed: int = 0) -> None:
        """`bank` has a question for each column, and `learned` is what `train` returned."""
        self.bank, self.rng = bank, np.random.default_rng(seed)

    @classmethod
    def train(cls, answers: Answers, bank: Bank, params: Settings, threads: int) -> dict[str, Array]:
        """Learn whatever is needed beyond the bank, from the training students."""
        return {}

    def askable(self, can_query: Array) -> Array:
        """`can_query` without the bank's withheld questions, for each student who has any other."""
        sound = (can_query > 0) & ~self.bank.withheld
        return np.where(sound.any(axis=1, keepdims=True), sound, can_query > 0)

    @abstractmethod
    def select_feature(self, masked_data: Array, masked_binary_data: Array, can_query: Array) -> Array:
        """The column to ask each student next. It is ignored for a student with nothing left to ask."""

    @abstractmethod
    def update_model(self, masked_data: Array, masked_binary_data: Array, can_query: Array) -> None:
        """Take in the answers that were just revealed."""

    @abstractmethod
    def predict(self, masked_data: Array, masked_binary_data: Array) -> Array:
        """1 where a student is expected to be right, or else 0. Calling this changes no later choice."""


class BeliefPolicy(Policy):
    """A policy that predicts from the bank's model. A subclass only writes `scores`."""

    def __init__(self, bank: Bank, learned: Mapping[str, Array], seed: int = 0) -> None:
        super().__init__(bank, learned, seed)
        self.belief, self._seen = Belief(bank.model, 0), np.zeros((0, len(bank)), bool)

    @abstractmethod
    def scores(self, student: int, questions: Array) -> Array:
        """A score for each question that the student may be asked, given `self.belief`. The highest is asked."""

    def select_feature(self, masked_data: Array, masked_binary_data: Array, can_query: Array) -> Array:
        self._catch_up(masked_data, masked_binary_data)
        chosen = np.zeros(len(can_query), int)
        for student, allowed in enumerate(self.askable(can_query)):
            if len(questions := np.flatnonzero(allowed)):
                chosen[student] = questions[self.scores(student, questions).argmax()]
        return chosen

    def update_model(self, masked_data: Array, masked_binary_data: Array, can_query: Array) -> None:
        self._catch_up(masked_data, masked_binary_data)

    def predict(self, masked_data: Array, masked_binary_data: Array) -> Array:
        self._catch_up(masked_data, masked_binary_data)
        signs = self._seen * (2 * (masked_binary_data > 0).astype(np.int8) - 1)
        return np.where(self._seen, signs > 0, self.belief.likely_right(signs)).astype(np.int8)

    def _catch_up(self, masked_data: Array, masked_binary_data: Array) -> None:
        """Absorb every revealed answer that is new. Tables that do not continue the last ones start a new test."""
        revealed = masked_data > 0
        if revealed.shape != self._seen.shape or (self._seen > revealed).any():
            self.belief, self._seen = Belief(self.bank.model, len(revealed)), np.zeros_like(revealed)
        fresh = revealed > self._seen
        while len(students := np.flatnonzero(fresh.any(axis=1))):
            questions = fresh[students].argmax(axis=1)
            self.belief.absorb(students, questions, masked_binary_data[students, questions] > 0)
            fresh[students, questions] = False
        self._seen = revealed
