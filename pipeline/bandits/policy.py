"""What every policy is: something that scores actions for a student and learns from the follow-up answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.errors import UserError

Seed: TypeAlias = int | Sequence[int] | np.random.Generator
P = TypeVar("P", bound=Settings)

# A probit saturates long before this length. Past it, covariance updates would need more digits than a float has.
LONGEST_CONTEXT = 1e3
_TIE = 1e-10


@dataclass(frozen=True)
class Problem:
    """The shape of a class.

    Attributes:
        actions: How many learning actions there are.
        credit: The full credit of each follow-up question.
        features: The length of a context.
        students: The size of the class, where it is known.
    """

    actions: int
    credit: tuple[float, ...]
    features: int
    students: int | None = None

    def __post_init__(self) -> None:
        if self.actions < 2:
            raise UserError("There must be at least two actions to choose from.")
        if not self.credit or not all(0 < points < np.inf for points in self.credit):
            raise UserError("There must be at least one follow-up question, and each needs a credit above 0.")

    @property
    def questions(self) -> int:
        return len(self.credit)

    @property
    def shares(self) -> Array:
        """Each question's share of the full credit."""
        return np.asarray(np.divide(self.credit, sum(self.credit)))


@dataclass(frozen=True)
class Contexts:
    """What is known of students beforehand: `mean` is (students, K) and `covariance` is (students, K, K)."""

    mean: Array
    covariance: Array

    @classmethod
    def of(cls, mean: ArrayLike, covariance: ArrayLike | None = None) -> "Contexts":
        """Check one student's context, or a row for each of several. No covariance means that they are exact."""
        rows = np.atleast_2d(np.asarray(mean, dtype=float))
        shape = (*rows.shape, rows.shape[-1])
        spread = np.zeros(shape[1:]) if covariance is None else np.asarray(covariance, dtype=float)
        if rows.ndim != 2 or spread.shape not in (shape, shape[1:]):
            raise UserError(f"Contexts of shape {rows.shape} do not fit a covariance of shape {spread.shape}.")
        if not (np.isfinite(rows).all() and np.isfinite(spread).all()):
            raise UserError("A context holds a missing or infinite value.")
        if covariance is not None and spread.size:
            roots = np.linalg.eigvalsh(spread)
            if (roots[..., 0] < -1e-8 * np.abs(roots[..., -1])).any():
                raise UserError("A context's covariance is not positive semi-definite.")
        spread = np.broadcast_to(spread, shape)
        deviation = np.sqrt(np.abs(np.einsum("nkk->nk", spread)))
        length = np.maximum(np.abs(rows), deviation).max(axis=1, initial=0)
        if (length <= LONGEST_CONTEXT).all():
            return cls(rows, spread)
        scale = (LONGEST_CONTEXT / np.maximum(length, LONGEST_CONTEXT))[:, None]
        return cls(rows * scale, spread * scale[..., None] * scale[..., None])

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, rows: Array | slice) -> "Contexts":
        return Contexts(self.mean[rows], self.covariance[rows])

    def with_intercept(self) -> "Contexts":
        """These contexts with an exact 1 appended."""
        students, size = self.mean.shape
        mean, covariance = np.ones((students, size + 1)), np.zeros((students, size + 1, size + 1))
        mean[:, :size], covariance[:, :size, :size] = self.mean, self.covariance
        return Contexts(mean, covariance)


class PaperParams(Settings):
    intercept: bool = False
    """Append a constant to the context. The paper has none. For a real log or class, it is on by default."""


class GaussianParams(PaperParams):
    variance: float = Field(1.0, gt=0, le=100)
    """The prior variance of each weight."""


class Policy(ABC, Generic[P]):
    """A policy, held as `runs` independent copies so that thousands of replays advance in one array operation.

    Users call `choose`, `probabilities` and `update`, which work on the first copy. A new policy is a file in
    policies/ with one subclass, which sets `Params` and writes `start`, `scores` and `learn`.
    """

    Params: ClassVar[type[Settings]] = Settings
    samples: ClassVar[bool] = False
    """Whether `scores` is a random draw."""

    def __init__(self, problem: Problem, params: P, runs: int = 1, seed: Seed = 0) -> None:
        self.problem, self.params, self.runs = problem, params, runs
        self.rng = np.random.default_rng(seed)
        self.shares = problem.shares
        self.intercept: bool = getattr(params, "intercept", True) or not problem.features
        self.size = problem.features + self.intercept
        self.seen = 0
        self.start()

    @abstractmethod
    def start(self) -> None:
        """Allocate what `self.runs` copies believe before any student. A context has `self.size` entries."""

    @abstractmethod
    def scores(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        """Score each action for student `i` with copy `runs[i]`; the highest is played. `left` students follow."""

    @abstractmethod
    def learn(self, runs: Array, contexts: Contexts, actions: Array, answers: Array) -> None:
        """Teach copy `runs[i]` student `i`'s answers: from 0 (wrong) to 1 (right), or NaN. No copy is named twice."""

    def choose(self, context: ArrayLike, covariance: ArrayLike | None = None) -> int:
        """The index of the action for one student."""
        return int(self.pick(np.zeros(1, int), self._student(context, covariance), self._left())[0])

    def probabilities(self, context: ArrayLike, covariance: ArrayLike | None = None, floor: float = 0.0) -> Array:
        """Each action's chance for one student, none of them under `floor`. Draw from these and log the one drawn."""
        if not 0 <= floor <= 1 / self.problem.actions:
            raise UserError(
                f"With {self.problem.actions} actions, the floor must be from 0 to 1/{self.problem.actions}."
            )
        chances = self.chances(self._student(context, covariance), self._left(), draws=1000)
        return floor + (1 - floor * self.problem.actions) * chances

    def update(
        self,
        context: ArrayLike,
        action: int,
        answers: Sequence[float | None] | Array,
        covariance: ArrayLike | None = None,
    ) -> None:
        """Learn from one student's follow-up answers: 1, 0, a share of full marks, or None or NaN for a blank."""
        if action not in range(self.problem.actions):
            raise UserError(f"The action must be an index from 0 to {self.problem.actions - 1}, not {action!r}.")
        row = checked_answers(np.reshape(np.asarray(answers, dtype=float), (1, -1)), self.problem)
        self.learn(np.zeros(1, int), self._student(context, covariance), np.array([int(action)]), row)
        self.seen += 1

    def prepare(self, contexts: Contexts) -> Contexts:
        """Contexts as `scores` and `learn` take them."""
        if contexts.mean.shape[1] != self.problem.features:
            raise UserError(f"A context must have {self.problem.features} values, not {contexts.mean.shape[1]}.")
        return contexts.with_intercept() if self.intercept else contexts

    def pick(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        """The best action for each student, with ties broken at random."""
        best = _best(self.scores(runs, contexts, left))
        return np.asarray(np.argmax(best * (1 + self.rng.random(best.shape)), axis=1))

    def chances(self, student: Contexts, left: float | None, draws: int, possible: Array | bool = True) -> Array:
        """How often the first copy would pick each `possible` action for one student."""
        first = np.zeros(draws if self.samples else 1, int)
        best = _best(np.where(possible, self.scores(first, student[first], left), -np.inf))
        return np.asarray((best / best.sum(axis=1, keepdims=True)).mean(axis=0))

    def _student(self, context: ArrayLike, covariance: ArrayLike | None) -> Contexts:
        return self.prepare(Contexts.of(np.ravel(context), covariance))

    def _left(self) -> float | None:
        return None if self.problem.students is None else max(self.problem.students - self.seen - 1, 0)

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))


AnyPolicy: TypeAlias = Policy[Any]


def checked_answers(answers: Array, problem: Problem) -> Array:
    if answers.ndim != 2 or answers.shape[1] != problem.questions:
        raise UserError(f"Each student needs {problem.questions} answers, with None or NaN for a missing one.")
    if ((answers < 0) | (answers > 1)).any():
        raise UserError("An answer must be missing, or a share of full marks from 0 to 1.")
    return answers


def with_partial_credit(answers: Array, of_signs: Callable[[Array], ArrayLike]) -> Array:
    """Extend a function of right (1), wrong (-1) or missing (0): a score of 0.7 is 0.7 right and 0.3 wrong."""
    nearer, rest = 1.0 * (answers >= 0.5) - (answers < 0.5), np.fmax(np.minimum(answers, 1 - answers), 0)
    found = np.asarray(of_signs(nearer))
    return np.asarray(found + rest * (of_signs(-nearer) - found)) if rest.any() else found


def _best(scores: Array) -> Array:
    return np.asarray(scores >= scores.max(axis=1, keepdims=True) - _TIE)
