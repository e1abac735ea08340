"""Scoring a ranking against experts' pairwise judgments, beside what chance would score."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.tables.archives import Source
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.reading import LINE, read_table

_RANDOM_RANKINGS = 20_000
_UNNAMED = r"column \d+|Unnamed: ?\d+"


@dataclass(frozen=True)
class Pairs:
    """`sides` has the left and the right question of each pair. `votes` has a row per expert: 1, 2, or 0 if blank."""

    sides: Array
    experts: list[str]
    votes: Array
    left_out: int

    def agreement(self, ranks: Array) -> Array:
        """Each expert's share of pairs on which the ranking agrees. A blank is a miss."""
        return self._agreement(ranks[self.sides])

    def _agreement(self, sides: Array) -> Array:
        picks = np.where(sides[0] < sides[1], 1, 2)
        return np.asarray((picks[..., None, :] == self.votes).mean(axis=-1))

    @cached_property
    def chance(self) -> Array:
        """The score, which is the best agreement with any expert, of each of many random rankings."""
        questions, sides = np.unique(self.sides, return_inverse=True)
        rng = np.random.default_rng(0)
        batches = (rng.random((100, len(questions)))[:, sides].swapaxes(0, 1) for _ in range(_RANDOM_RANKINGS // 100))
        return np.concatenate([self._agreement(batch).max(axis=1) for batch in batches])

    def p_value(self, score: float) -> float:
        """How often a random ranking does at least as well."""
        return float((1 + np.sum(self.chance >= score - 1e-9)) / (1 + len(self.chance)))


def read_pairs(source: Source, questions: Sequence[str]) -> Pairs:
    """Read `left`, `right` and a column per expert. Pairs with a question that is not in `questions` are left out."""
    cells = Cells(read_table(source, ["left", "right"]), source)
    places = {question: place for place, question in enumerate(questions)}
    left, right = cells.ids("left"), cells.ids("right")
    for name, ids in (("left", left), ("right", right)):
        cells.refuse(name, ids.is_null(), "is not a question id")
    cells.refuse("right", left == right, "is compared with itself")
    sides = np.array([[places.get(question, -1) for question in ids] for ids in (left, right)], int)
    experts = [
        name for name in cells.frame.columns if name not in ("left", "right", LINE) and _holds_votes(cells, name)
    ]
    if not experts:
        raise UserError(f"{source} has no column of votes: 1 where the left question is better, 2 where the right is.")
    votes = [cells.numbers(name) for name in experts]
    for name, column in zip(experts, votes, strict=True):
        cells.refuse(name, (column != 1) & (column != 2), "is neither 1 (left is better) nor 2 (right is better)")
    known = (sides >= 0).all(axis=0)
    if not known.any():
        raise UserError(f"{source}: no pair has both of its questions in the data.")
    table = np.array([column.fill_null(0).to_numpy() for column in votes], int)
    return Pairs(sides[:, known], experts, table[:, known], int((~known).sum()))


def _holds_votes(cells: Cells, name: str) -> bool:
    """Whether a named column is mostly 1s and 2s, unlike a row number or a note."""
    filled = as_text(cells.column(name)).drop_nulls()
    votes = filled.str.contains(r"^\W*[12]([.,]0+)?\s*$").sum()
    return not re.fullmatch(_UNNAMED, name) and 2 * votes > len(filled)
