"""A logged trial: who was given which action, with what probability, and how they then did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from pipeline.bandits.policy import Contexts, Problem, checked_answers
from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.files import read_json, write_json

Source: TypeAlias = Literal["logged", "uniform", "estimated", "unknown"]

# A log is called non-uniform only on evidence that a truly uniform one would show this rarely.
_IMPLAUSIBLE = 1e-4
_ROUNDING = 0.02
_ARRAYS = ("action", "answers", "probability", "possible", "student", "stratum", "unlisted")
_ABOUT = ("source", "actions", "credit", "columns", "heading", "scale")


@dataclass(frozen=True)
class Trial:
    """One row for each action given. Build one with `Trial.of`.

    Attributes:
        action: The index of the action given.
        answers: (rows, questions) of shares of full marks, or NaN. `answered` keeps the rows that have any.
        probability: The chance that the student had of the action given, or NaN if that is unknown.
        source: Where `probability` came from. `uniform` is the user's word that all actions were equally likely.
        possible: (rows, actions), false where the student could not have been given the action.
        student: Numbers from 0. A student has a row for each round.
        stratum: Numbers from 0, for the rounds and groups within which actions are compared.
        unlisted: Other columns, which may or may not have been known beforehand. No policy sees them.
        columns: The names of the contexts, and then of `unlisted`.
        heading: The name of the actions' column.
        scale: The scores that a reward of 0 and of 1 stand for.
    """

    contexts: Contexts
    action: Array
    answers: Array
    probability: Array
    possible: Array
    student: Array
    stratum: Array
    unlisted: Array
    source: Source
    actions: tuple[str, ...]
    credit: tuple[float, ...]
    columns: tuple[str, ...]
    heading: str = "action"
    scale: tuple[float, ...] = (0, 1)

    @classmethod
    def of(
        cls,
        contexts: ArrayLike | Contexts,
        action: ArrayLike,
        answers: ArrayLike,
        probability: ArrayLike | Literal["uniform"] | None = None,
        *,
        within: ArrayLike | None = None,
        credit: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        student: ArrayLike | None = None,
        round: ArrayLike | None = None,
    ) -> "Trial":
        """Check a log. Keep the students with no follow-up answer in it: who is missing is evidence.

        Args:
            contexts: A row for each student, on about a unit scale.
            action: Each student's action, by name or number. Actions are indexed in sorted order.
            answers: A row, or a single value, for each student: from 0 (wrong) to 1 (right), or NaN.
            probability: The logged chance of each student's action, or "uniform".
            within: In place of `probability`, each student's stratum. Probabilities are estimated as shares in it.
            credit: Each question's full credit. The default is 1.
            names: Every action's name, when `action` holds indices into them.
            student: Each row's student, if some have several rows.
            round: Each row's round. Actions are compared within rounds.
        """
        codes = np.asarray(action)
        if names is None:
            found, codes = np.unique(codes, return_inverse=True)
            names = [str(name) for name in found]
        elif codes.dtype.kind not in "iu" or not np.isin(codes, range(len(names))).all():
            raise UserError(f"With `names`, each action must be an index from 0 to {len(names) - 1}.")
        known = contexts if isinstance(contexts, Contexts) else Contexts.of(_rows(contexts))
        results = _rows(answers)
        if any(len(np.atleast_1d(each)) != len(codes) for each in (within, student, round) if each is not None):
            raise UserError("Strata, students and rounds must have one value for each row.")
        stratum = _numbered(np.zeros(len(codes)), *(each for each in (within, round) if each is not None))
        chance, possible, source = _probabilities(codes, len(names), probability, None if within is None else stratum)
        if not len(known) == len(codes) == len(results) == len(chance):
            raise UserError("Contexts, actions, answers and probabilities must have one row for each student.")
        points = np.ones(results.shape[1]) if credit is None else np.ravel(np.asarray(credit, dtype=float))
        people = np.arange(len(codes)) if student is None else _numbered(student)
        arrays = codes, results, chance, possible, people, stratum, known.mean[:, :0]
        columns = tuple(f"context {at + 1}" for at in range(known.mean.shape[1]))
        trial = cls(known, *arrays, source, tuple(names), tuple(points.tolist()), columns)
        checked_answers(results, trial.problem)
        if (count := len(trial.answered)) < 2 * len(names):
            raise UserError(f"{count} students with follow-up answers are too few to compare {len(names)} actions.")
        return trial

    def __getitem__(self, rows: Array) -> "Trial":
        arrays = {name: getattr(self, name)[rows] for name in ("contexts", *_ARRAYS)}
        return replace(replace(self, **arrays), student=_numbered(self.student[rows]))

    def __len__(self) -> int:
        return len(self.action)

    @property
    def problem(self) -> Problem:
        return Problem(len(self.actions), self.credit, self.contexts.mean.shape[1], len(self))

    @cached_property
    def students(self) -> int:
        return int(self.student.max(initial=-1)) + 1

    @cached_property
    def answered(self) -> "Trial":
        return self[~np.isnan(self.reward)]

    @property
    def reward(self) -> Array:
        """Each row's credit, as a share of the full credit of the questions answered. It is NaN if none was."""
        full = ~np.isnan(self.answers) @ self.credit
        return np.asarray((np.nan_to_num(self.answers) @ self.credit) / np.where(full > 0, full, np.nan))

    def student_totals(self, values: Array) -> Array:
        totals = np.zeros((self.students, *values.shape[1:]))
        np.add.at(totals, self.student, values)
        return totals

    def covariates(self, unlisted: bool) -> tuple[Array, list[str]]:
        """What may have decided who got each action, with names: the contexts, and whether each was left empty."""
        mean, names = self.contexts.mean, self.columns[: self.problem.features]
        empty = (mean == 0) & (np.einsum("nkk->nk", self.contexts.covariance) == 1)
        blocks = [(mean, names), (empty, [f"an empty {name.partition('=')[0]}" for name in names])]
        blocks += [(self.unlisted, self.columns[len(names) :])] * unlisted
        varied = {
            name: x for block, labels in blocks for name, x in zip(labels, block.T, strict=True) if x.std() > 1e-9
        }
        return np.column_stack([mean[:, :0], *varied.values()]), list(varied)

    def label(self, action: str) -> str:
        """An action's name in a sentence. One such as TRUE or 2 means nothing without its column."""
        bare = action.isdigit() or action.lower() in ("true", "false", "yes", "no", "y", "n")
        return f"'{self.heading} = {action}'" if bare else f"'{action}'"

    def points(self, share: float) -> str:
        """A difference in reward, in the outcomes' own units."""
        width = self.scale[1] - self.scale[0]
        return f"{share * width:z.{max(3 - int(np.log10(width)), 0)}f}"

    def why_not_uniform(self) -> str | None:
        """The reason that this log cannot be taken as uniformly random, if there is one."""
        if draws := self._draws():
            return draws.why_not_uniform()
        count = len(self.actions)
        if self.source in ("unknown", "estimated"):
            return f"its probabilities are {self.source}"
        if np.abs(self.probability * count - 1).max() > _ROUNDING:
            low, high = self.probability.min(), self.probability.max()
            return f"its probabilities run from {low:.3g} to {high:.3g}, and are not all 1/{count}"
        given = np.eye(count)[self.action] - 1 / count
        if chdtrc(count - 1, count * (given.sum(axis=0) ** 2).sum() / len(self)) < _IMPLAUSIBLE:
            return f"the actions were given {', '.join(map(str, np.bincount(self.action)))} times"
        centred = self.contexts.mean - self.contexts.mean.mean(axis=0)
        slopes, _, rank, _ = np.linalg.lstsq(centred, given, rcond=1e-8)
        if rank and chdtrc(rank * (count - 1), count * ((centred @ slopes) ** 2).sum()) < _IMPLAUSIBLE:
            return "a student's context predicts the action that they were given"
        return None

    def misweighted(self) -> list[str]:
        """Actions whose inverse probabilities are far from adding up to the students who could have had them."""
        if draws := self._draws():
            return draws.misweighted()
        weights = np.bincount(self.action, 1 / self.probability, len(self.actions))
        deviation = np.sqrt(len(self) * (1 / self.probability.min() - 1))
        far = np.abs(weights - self.possible.sum(axis=0)) > 4 * deviation + 1e-6
        return [self.actions[at] for at in np.flatnonzero(far)]

    def _draws(self) -> "Trial | None":
        """Each student's first row, if their further rows only repeat its action."""
        first = np.unique(self.student, return_index=True)[1]
        return (
            self[first] if len(first) < len(self) and (self.action == self.action[first][self.student]).all() else None
        )

    def save(self, folder: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        for name, values in {**vars(self.contexts), **arrays}.items():
            np.save(folder / f"{name}.npy", values)
        write_json(folder / "trial.json", {name: getattr(self, name) for name in _ABOUT})

    @classmethod
    def load(cls, folder: Path) -> "Trial":
        arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
        contexts = Contexts(arrays.pop("mean"), arrays.pop("covariance"))
        about = read_json(folder / "trial.json")
        listed = {name: tuple(value) for name, value in about.items() if isinstance(value, list)}
        return cls(contexts, **arrays, **about | listed)


def _numbered(*columns: ArrayLike) -> Array:
    """Each row's combination of values, numbered from 0 in order of first appearance."""
    codes = np.column_stack([np.unique(np.asarray(each), return_inverse=True)[1] for each in columns])
    _, first, found = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[found.ravel()])


def _rows(values: ArrayLike) -> Array:
    array = np.asarray(values, dtype=float)
    return array[:, None] if array.ndim == 1 else array


def _probabilities(
    action: Array, count: int, stated: ArrayLike | None, stratum: Array | None
) -> tuple[Array, Array, Source]:
    everything = np.ones((len(action), count), bool)
    if stratum is not None:
        if stated is not None:
            raise UserError("Give either the probabilities, or one stratum for each student to estimate them within.")
        given = np.zeros((stratum.max() + 1, count))
        np.add.at(given, (stratum, action), 1)
        return given[stratum, action] / given.sum(axis=1)[stratum], given[stratum] > 0, "estimated"
    if stated is None:
        return np.full(len(action), np.nan), everything, "unknown"
    if isinstance(stated, str):
        if stated != "uniform":
            raise UserError(f'The probability must be a number for each student, or "uniform", not {stated!r}.')
        return np.full(len(action), 1 / count), everything, "uniform"
    chance = np.ravel(np.asarray(stated, dtype=float))
    if not ((chance > 0) & (chance < 1)).all():
        raise UserError("Each logged probability must be above 0 and below 1, so that every action had a chance.")
    return chance, everything, "logged"
