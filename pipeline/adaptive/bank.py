"""A calibrated question bank, and its file."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Self

import numpy as np

from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.files import replacing
from pipeline.latent.calibrate import ProbitModel

VERSION = 1
BANK = "bank.npz"


@dataclass(frozen=True)
class Bank(ProbitModel):
    """The model of each question, under its id.

    Attributes:
        questions: The user's id of each question, as text.
        loadings: A row for each question: general ability, then topics.
        answers: How many students each question was calibrated on.
        thin: Whether that was too few to trust.
        subjects: The subjects' names.
        members: Two rows, which pair a question's place with a subject's.
    """

    questions: Array
    answers: Array
    thin: Array
    subjects: Array
    members: Array

    def __len__(self) -> int:
        return len(self.questions)

    @cached_property
    def places(self) -> dict[str, int]:
        """The place of each question id."""
        return {question: place for place, question in enumerate(self.questions.tolist())}

    def select(self, questions: Sequence[str]) -> Self:
        """The bank of just these questions, in this order. One that it lacks is taken to be an average question."""
        at = np.array([self.places.get(question, -1) for question in questions], int)
        average = np.zeros_like(self.loadings[0])
        average[0] = self.loadings[:, 0].mean()
        moved = np.full(len(self) + 1, -1)
        moved[at] = np.arange(len(at))
        members = np.stack([moved[self.members[0]], self.members[1]])
        return replace(
            self,
            questions=np.array(questions, str),
            easiness=np.append(self.easiness, self.easiness.mean())[at],
            loadings=np.vstack([self.loadings, average])[at],
            answers=np.append(self.answers, 0)[at],
            thin=np.append(self.thin, True)[at],
            members=members[:, members[0] >= 0],
        )

    def arrays(self) -> dict[str, Array]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        named = {field.name: arrays[field.name] for field in fields(cls)}
        return cls(guess=float(named.pop("guess")), **named)

    def save(self, path: Path) -> None:
        with replacing(path) as aside:
            save_arrays(self.arrays(), aside)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read the bank.npz that a `bank` stage wrote."""
        if not Path(path).is_file():
            raise UserError(f"There is no question bank at {path}. Run a project with a `bank` stage first.")
        return cls.from_arrays(load_arrays(Path(path)))


def save_arrays(arrays: Mapping[str, Array], target: Path | IO[bytes]) -> None:
    """Write an .npz with the format's version. Equal arrays give equal bytes."""
    np.savez(target, allow_pickle=False, version=VERSION, **arrays)


def load_arrays(source: Path | IO[bytes]) -> dict[str, Array]:
    try:
        with np.load(source, allow_pickle=False) as stored:
            arrays = dict(stored)
        version = arrays.pop("version")
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, TypeError):
        raise UserError(f"{source} is damaged, or is not a chalkboost question bank. Run the project again.") from None
    if version != VERSION:
        raise UserError(f"This question bank has format {version}, and this release reads {VERSION}. Run it again.")
    return arrays
