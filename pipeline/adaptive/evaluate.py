"""The challenge's Task 4 evaluator. The targets and the unrevealed answers never leave this module."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np

from pipeline.adaptive.bank import load_arrays, save_arrays
from pipeline.adaptive.policy import Answers, Policy
from pipeline.compiled import Array, in_threads
from pipeline.errors import UserError
from pipeline.intervals import Wald

Rule: TypeAlias = Literal["hidden", "askable"]
"""Whether a policy may ask the questions that it is scored on."""

# Students are tested in groups, so that the dense tables of the interface stay about this small.
_GROUP_CELLS, _GROUP_STUDENTS = 1 << 22, 2048


@dataclass(frozen=True)
class Exam:
    """Test students' answers. Students count from 0, `questions` has each column's id, and `masks` a row per mask.

    `drawn` is false if the masks came with the answers, as the challenge's do.
    """

    answers: Answers
    masks: Array
    questions: Array
    drawn: bool = True

    @property
    def students(self) -> int:
        return int(self.answers.student[-1]) + 1

    def save(self, path: Path) -> None:
        own = {"masks": self.masks, "questions": self.questions, "drawn": np.array(self.drawn)}
        save_arrays(vars(self.answers) | own, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = load_arrays(path)
        masks, questions, drawn = map(arrays.pop, ("masks", "questions", "drawn"))
        return cls(Answers(**arrays), masks, questions, bool(drawn))


@dataclass(frozen=True)
class Result:
    """`accuracy` has a row per mask and a column for 0, 1, 2... questions. `margin` is for the last column's mean."""

    accuracy: Array
    margin: float


def evaluate(make: Callable[[int], Policy], exam: Exam, rule: Rule, rounds: int) -> Result:
    """Accuracy pooled over each mask's targets. `make` builds a fresh policy from a seed.

    The margin is half of a 95% interval over students. Masks share their students, so their spread would understate it.
    """
    hits = np.zeros((len(exam.masks), exam.students, rounds + 1))
    size = max(1, min(_GROUP_CELLS // len(exam.questions), _GROUP_STUDENTS))

    def sit(mask: int) -> None:
        for first in range(0, exam.students, size):
            last = min(first + size, exam.students)
            tables = _tables(exam, exam.masks[mask], first, last)
            played = _play(make(mask * exam.students + first), *tables, rule=rule, rounds=rounds)
            hits[mask, first:last] = np.column_stack(list(played))

    in_threads(sit, range(len(exam.masks)))
    accuracy = hits.sum(axis=1) / exam.masks.sum(axis=1, keepdims=True)
    asked = np.bincount(exam.answers.student, exam.masks.sum(axis=0))
    return Result(accuracy, Wald.of_ratio(hits[:, :, -1].sum(axis=0), asked).margin())


def _tables(exam: Exam, targets: Array, first: int, last: int) -> Array:
    answers = exam.answers
    rows = slice(*np.searchsorted(answers.student, [first, last]))
    tables = np.zeros((3, last - first, len(exam.questions)), np.int8)
    values = answers.option[rows], answers.correct[rows], targets[rows]
    tables[:, answers.student[rows] - first, answers.question[rows]] = values
    return tables


def _play(policy: Policy, option: Array, correct: Array, target: Array, *, rule: Rule, rounds: int) -> Iterator[Array]:
    """How many of each student's targets are predicted right, at first and after each round."""
    can_query = (option > 0) & ((target == 0) | (rule == "askable"))
    shown_option, shown_correct = np.zeros_like(option), np.zeros_like(option)
    everyone, targets = np.arange(len(option)), np.nonzero(target)

    def hits() -> Array:
        predicted = policy.predict(shown_option.copy(), shown_correct.copy())
        return np.bincount(targets[0], predicted[targets] == correct[targets], len(option))

    yield hits()
    for _ in range(rounds):
        chosen = np.asarray(policy.select_feature(shown_option.copy(), shown_correct.copy(), can_query.copy()))
        students = everyone[can_query.any(axis=1)]
        cells = students, chosen[students]
        if not can_query[cells].all():
            raise UserError(f"The policy {type(policy).__name__} chose a question that `can_query` does not allow.")
        shown_option[cells], shown_correct[cells], can_query[cells] = option[cells], correct[cells], False
        policy.update_model(shown_option.copy(), shown_correct.copy(), can_query.copy())
        yield hits()
