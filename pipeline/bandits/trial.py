"""A logged trial: who was given which action, with what probability, and how they then did."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from pipeline.bandits.policy import Contexts, Problem, as_signs
from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.files import read_json, write_json

Source: TypeAlias = Literal["logged", "uniform", "estimated", "unknown"]

# A log is called non-uniform only on evidence that a truly uniform one would show this rarely.
_IMPLAUSIBLE = 1e-4
_ROUNDING = 0.02
_ARRAYS = ("action", "answers", "probability", "possible")


@dataclass(frozen=True)
class Trial:
    """One row for each student. Build one with `Trial.of`.

    Attributes:
        action: The index of the action given.
        answers: (students, questions) of 1, 0 and NaN. Every student has at least one answer.
        probability: The chance that the student had of the action given, or NaN if that is unknown.
        source: Where `probability` came from. `uniform` is the user's word that all actions were equally likely.
        possible: (students, actions), false where the student could not have been given the action.
    """

    contexts: Contexts
    action: Array
    answers: Array
    probability: Array
    possible: Array
    source: Source
    actions: tuple[str, ...]
    credit: tuple[float, ...]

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
    ) -> "Trial":
        """Check a log. Students with no follow-up answer are left out.

        Args:
            contexts: A row for each student, on about a unit scale.
            action: Each student's action, by name or number. Actions are indexed in sorted order.
            answers: A row, or a single value, for each student: 1, 0 or NaN.
            probability: The logged chance of each student's action, or "uniform".
            within: In place of `probability`, each student's stratum. Probabilities are estimated as shares in it.
            credit: Each question's full credit. The default is 1.
            names: Every action's name, when `action` holds indices into them.
        """
        codes = np.asarray(action)
        if names is None:
            found, codes = np.unique(codes, return_inverse=True)
            names = [str(name) for name in found]
        elif codes.dtype.kind not in "iu" or not np.isin(codes, range(len(names))).all():
            raise UserError(f"With `names`, each action must be an index from 0 to {len(names) - 1}.")
        known = contexts if isinstance(contexts, Contexts) else Contexts.of(_rows(contexts))
        results = _rows(answers)
        chance, possible, source = _probabilities(codes, len(names), probability, within)
        if not len(known) == len(codes) == len(results) == len(chance):
            raise UserError("Contexts, actions, answers and probabilities must have one row for each student.")
        points = np.ones(results.shape[1]) if credit is None else np.ravel(np.asarray(credit, dtype=float))
        kept = np.flatnonzero(~np.isnan(results).all(axis=1))
        arrays = codes[kept], results[kept], chance[kept], possible[kept]
        trial = cls(known[kept], *arrays, source, tuple(names), tuple(points.tolist()))
        as_signs(trial.answers, trial.problem)
        if len(trial) < 2 * len(names):
            raise UserError(
                f"{len(trial)} students with follow-up answers are too few to compare {len(names)} actions."
            )
        return trial

    def __len__(self) -> int:
        return len(self.action)

    @property
    def problem(self) -> Problem:
        return Problem(len(self.actions), self.credit, self.contexts.mean.shape[1], len(self))

    @property
    def reward(self) -> Array:
        """Each student's credit, as a share of the full credit of the questions that they answered."""
        return np.asarray((np.nan_to_num(self.answers) @ self.credit) / (~np.isnan(self.answers) @ self.credit))

    def why_not_uniform(self) -> str | None:
        """The reason that this log cannot be taken as uniformly random, if there is one."""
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
        weights = np.bincount(self.action, 1 / self.probability, len(self.actions))
        deviation = np.sqrt(len(self) * (1 / self.probability.min() - 1))
        far = np.abs(weights - self.possible.sum(axis=0)) > 3 * deviation + 1e-6
        return [self.actions[at] for at in np.flatnonzero(far)]

    def save(self, folder: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        for name, values in {**vars(self.contexts), **arrays}.items():
            np.save(folder / f"{name}.npy", values)
        write_json(folder / "trial.json", {"source": self.source, "actions": self.actions, "credit": self.credit})

    @classmethod
    def load(cls, folder: Path) -> "Trial":
        arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
        contexts = Contexts(arrays.pop("mean"), arrays.pop("covariance"))
        about = read_json(folder / "trial.json")
        actions, credit = tuple(about["actions"]), tuple(about["credit"])
        return cls(contexts, source=about["source"], actions=actions, credit=credit, **arrays)


def _rows(values: ArrayLike) -> Array:
    array = np.asarray(values, dtype=float)
    return array[:, None] if array.ndim == 1 else array


def _probabilities(
    action: Array, count: int, stated: ArrayLike | None, within: ArrayLike | None
) -> tuple[Array, Array, Source]:
    everything = np.ones((len(action), count), bool)
    if within is not None:
        strata, stratum = np.unique(np.asarray(within), return_inverse=True)
        if stated is not None or stratum.shape != action.shape:
            raise UserError("Give either the probabilities, or one stratum for each student to estimate them within.")
        given = np.zeros((len(strata), count))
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
