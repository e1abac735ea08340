"""Rows as yes/no examples, so that one training loop serves both tasks.

For `correct`, a row is an example. For `option`, each of a row's distractors is one: was it the one picked, given a
wrong answer? There, the per-option columns `x@0`, `x@1`, ... become the single column `x@`, so weights are shared.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from scipy.special import expit, logit

from pipeline.compiled import Array

Target: TypeAlias = Literal["correct", "option"]

LETTER = "option@"
_PER_OPTION = re.compile(r"@\d+$")
_LIMIT = 1e30


def inputs_for(target: Target, columns: Iterable[str]) -> list[str]:
    """What a target's learners may be given. A column that starts with an underscore is only for use by name."""
    public = [name for name in columns if not name.startswith("_")]
    return public if target == "correct" else [*dict.fromkeys(_PER_OPTION.sub("@", name) for name in public), LETTER]


def latents_for(target: Target, columns: Iterable[str]) -> list[str]:
    """The columns that are predictions in their own right."""
    return [
        name for name in inputs_for(target, columns) if name.endswith("_logit" if target == "correct" else "_logit@")
    ]


def columns_of(inputs: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The feature columns that `inputs` are made from."""
    wanted = set(inputs)
    return [name for name in columns if name in wanted or _PER_OPTION.sub("@", name) in wanted]


@dataclass
class Examples:
    """Example `i` is row `row[i]` of `features` and, for the `option` target, the distractor `option[i]`."""

    features: pl.DataFrame
    row: Array
    option: Array | None = None
    y: Array = field(default_factory=lambda: np.empty(0, np.int8))
    _latest: tuple[Sequence[str], Array] | None = None
    _logits: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, target: Target, features: pl.DataFrame, rows: pl.DataFrame, chosen: Array, n_options: int
    ) -> "Examples":
        """From the `chosen` positions. `rows` has `correct` and, for the `option` target, `option` and `key`."""
        if target == "correct":
            return cls(features, chosen, y=rows["correct"].fill_null(-1).to_numpy()[chosen])
        each = cls.of_distractors(features, rows["key"].to_numpy()[chosen], n_options)
        picked = rows["option"].fill_null(-1).to_numpy()[chosen[each.row]]
        return cls(features, chosen[each.row], each.option, (picked == each.option).astype(np.int8))

    @classmethod
    def of_distractors(cls, features: pl.DataFrame, key: Array, n_options: int) -> "Examples":
        """Every option but its `key`, for each row, with no labels."""
        row, option = np.nonzero(key[:, None] != np.arange(n_options))
        return cls(features, row, option)

    def __len__(self) -> int:
        return len(self.row)

    def column(self, name: str) -> Array:
        if self.option is None or not name.endswith("@"):
            return np.asarray(self._values(name).take(self.row))
        if name == LETTER:
            return self.option.astype(np.float32)
        each = [self._values(f"{name}{k}") for k in range(self.option.max(initial=0) + 1)]
        return np.asarray(np.stack(each)[self.option, self.row])

    def _values(self, name: str) -> Array:
        return self.features.get_column(name).to_numpy().astype(np.float32, copy=False)

    def matrix(self, names: Sequence[str]) -> Array:
        """Float32, with NaN for missing values and no infinities. Callers share it, so leave it unchanged."""
        if self._latest is None or self._latest[0] != names:
            matrix = np.empty((len(self), len(names)), np.float32, order="F")
            for number, name in enumerate(names):
                matrix[:, number] = self.column(name)
            self._latest = names, np.clip(matrix, -_LIMIT, _LIMIT, out=matrix)
        return self._latest[1]

    def logit(self, name: str) -> Array:
        """A logit column as a prediction. Callers share it too."""
        if name not in self._logits:
            self._logits[name] = self.normalised(np.clip(np.nan_to_num(self.column(name)), -15, 15))
        return self._logits[name]

    def normalised(self, logits: Array) -> Array:
        """The same logits, but with each row's distractors summing to 1."""
        if self.option is None or not len(self):
            return logits
        p = expit(logits.astype(np.float64)) + 1e-9
        return np.asarray(logit(np.clip(p / np.bincount(self.row, p)[self.row], 1e-6, 1 - 1e-6)), np.float32)


def option_probabilities(examples: Examples, logits: Array, p_correct: Array, key: Array, n_options: int) -> Array:
    """Rows x options: P(correct) on the key, and the rest (with no key, all) shared among distractors."""
    place = np.cumsum(np.diff(examples.row, prepend=-1) != 0) - 1
    table = np.zeros((len(key), n_options))
    table[place, examples.option] = expit(logits)
    table *= (np.where(key < 0, 1, 1 - p_correct) / np.maximum(table.sum(axis=1), 1e-12))[:, None]
    table[key >= 0, key[key >= 0]] = p_correct[key >= 0]
    return table
