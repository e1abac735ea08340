"""A calibrated question bank, and its file."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Self

import numpy as np

from pipeline.adaptive.usage import Usage
from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.files import replacing
from pipeline.latent.factors import FactorModel
from pipeline.latent.links import LINKS, LOGIT_SCALE

VERSION = 2
BANK = "bank.npz"
THIN, REVERSED, WRONG_KEY = "too few answers", "reversed", "likely wrong key"
_BY_QUESTION = (
    "questions",
    "discrimination",
    "difficulty",
    "guess",
    "errors",
    "topics",
    "answers",
    "p_correct",
    "flags",
)
_STORED = (*_BY_QUESTION, "subjects", "members", "link")


@dataclass(frozen=True)
class Bank:
    """P(right) = guess + (1 - guess) / (1 + exp(-discrimination * (ability - difficulty))).

    Attributes:
        questions: The user's id of each question, as text.
        errors: A row for each question: the standard errors of those three parameters, or NaN.
        topics: A row for each question: its loadings beyond general ability.
        answers: How many students each question was calibrated on.
        p_correct: The share of them who were right, or NaN.
        flags: The item report's, joined by "; ".
        subjects: The subjects' names.
        members: Two rows, which pair a question's place with a subject's.
        link: "probit" if the bank was fitted in format 1, with a normal ogive in the logistic's place.
        usage: Where sessions that limit exposure keep their counts.
    """

    questions: Array
    discrimination: Array
    difficulty: Array
    guess: Array
    errors: Array
    topics: Array
    answers: Array
    p_correct: Array
    flags: Array
    subjects: Array
    members: Array
    link: str = "logit"
    usage: Usage = field(default_factory=Usage)

    def __len__(self) -> int:
        return len(self.questions)

    @cached_property
    def places(self) -> dict[str, int]:
        """The place of each question id."""
        return {question: place for place, question in enumerate(self.questions.tolist())}

    @cached_property
    def thin(self) -> Array:
        """The questions with too few answers to trust."""
        return self._flagged(THIN)

    @cached_property
    def withheld(self) -> Array:
        """The questions that no test asks."""
        return self._flagged(REVERSED, WRONG_KEY)

    def _flagged(self, *kinds: str) -> Array:
        return np.array(
            [any(flag.startswith(kinds) for flag in each.split("; ")) for each in self.flags.tolist()], bool
        )

    @cached_property
    def model(self) -> FactorModel:
        """The same curves with the topics, which predicts particular answers."""
        return FactorModel.around(-self.discrimination * self.difficulty, self.discrimination, self.guess, self.topics)

    def chance(self, places: Array, ability: Array) -> Array:
        """Question x ability: the chance of a right answer."""
        slope, guess = self.discrimination[places, None], self.guess[places, None]
        margin = slope * (ability - self.difficulty[places, None]) / (LOGIT_SCALE if self.link == "probit" else 1)
        return np.asarray(guess + (1 - guess) * LINKS[self.link].chance(margin))

    def select(self, questions: Sequence[str]) -> Self:
        """The bank of just these questions, in this order. One that it lacks is taken to be an average question."""
        at = np.array([self.places.get(question, -1) for question in questions], int)
        average = {name: np.median(getattr(self, name)) for name in ("discrimination", "difficulty", "guess")}
        average |= {"questions": "", "errors": np.nan, "topics": 0, "answers": 0, "p_correct": np.nan, "flags": THIN}
        columns = {}
        for name, filling in average.items():
            column = getattr(self, name)
            columns[name] = np.concatenate([column, np.full((1, *column.shape[1:]), filling)])[at]
        moved = np.full(len(self) + 1, -1)
        moved[at] = np.arange(len(at))
        members = np.stack([moved[self.members[0]], self.members[1]])
        columns |= {"questions": np.array(questions, str), "members": members[:, members[0] >= 0]}
        return self.from_arrays(self.arrays() | columns).sharing(self.usage)

    def sharing(self, usage: Usage) -> Self:
        """The same bank, with its counts of exposure kept in `usage`."""
        return replace(self, usage=usage)

    def arrays(self) -> dict[str, Array]:
        return {name: np.asarray(getattr(self, name)) for name in _STORED}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        arrays = _from_format_1(arrays) if "easiness" in arrays else arrays
        named = {name: arrays[name] for name in _STORED}
        return cls(link=str(named.pop("link")), usage=Usage(), **named)

    def save(self, path: str | Path) -> None:
        with replacing(Path(path)) as aside, aside.open("wb") as file:
            save_arrays(self.arrays(), file)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read the bank.npz that a `bank` stage wrote. Its counts of exposure are kept beside it."""
        if not (path := Path(path)).is_file():
            raise UserError(f"There is no question bank at {path}. Run a project with a `bank` stage first.")
        try:
            return cls.from_arrays(load_arrays(path)).sharing(usage_beside(path))
        except KeyError:
            raise _damaged(path) from None


def usage_beside(path: Path) -> Usage:
    return Usage(path.with_suffix(".usage.json"))


def _from_format_1(old: Mapping[str, Array]) -> dict[str, Array]:
    """It held a `FactorModel` with one guess, and `thin` in the place of flags."""
    loadings, unknown = old["loadings"].astype(float), np.full(len(old["thin"]), np.nan)
    slope, topics = loadings[:, 0], loadings[:, 1:]
    return {
        **old,
        "discrimination": LOGIT_SCALE * slope / np.sqrt(1 + np.vecdot(topics, topics)),
        "difficulty": -old["easiness"] / slope,
        "guess": np.full(len(slope), old["guess"]),
        "errors": np.column_stack([unknown] * 3),
        "topics": topics,
        "p_correct": unknown,
        "flags": np.where(old["thin"], THIN, ""),
        "link": np.array("probit"),
    }


def save_arrays(arrays: Mapping[str, Array], target: Path | IO[bytes]) -> None:
    """Write an .npz with the format's version. Equal arrays give equal bytes."""
    np.savez(target, allow_pickle=False, version=VERSION, **arrays)


def load_arrays(source: Path | IO[bytes]) -> dict[str, Array]:
    try:
        with np.load(source, allow_pickle=False) as stored:
            arrays = dict(stored)
        version = arrays.pop("version")
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, TypeError):
        raise _damaged(source) from None
    if version > VERSION:
        raise UserError(f"This question bank has format {version}, and this release reads up to {VERSION}. Upgrade it.")
    return arrays


def _damaged(source: object) -> UserError:
    return UserError(f"{source} is damaged, or is not a chalkboost question bank. Run the project again.")
