"""The challenge's `Submission`, and the one-file module that holds it with its model."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pipeline.adaptive.bank import Bank, load_arrays, save_arrays
from pipeline.adaptive.policies import load_policy
from pipeline.adaptive.policy import Policy
from pipeline.compiled import Array
from pipeline.errors import UserError

SUBMISSION = "submission_model_task_4.py"
_LEARNED = "learned/"
_MODULE = '''"""The {policy} policy with its trained model, for Task 4 of the NeurIPS 2020 Education Challenge.

It needs chalkboost installed, and no other file. Column j is the question with id j. If the ids are not column
numbers, the columns are the rows of bank.csv, in order.
"""

from pipeline.adaptive.submission import Packed


class Submission(Packed):
    def __init__(self):
        super().__init__("{policy}", MODEL)


MODEL = """
{model}"""
'''


def write_submission(path: Path, policy: str, bank: Bank, learned: Mapping[str, Array]) -> None:
    buffer = io.BytesIO()
    save_arrays(bank.arrays() | {_LEARNED + name: array for name, array in learned.items()}, buffer)
    model = base64.encodebytes(buffer.getvalue()).decode()
    path.write_text(_MODULE.format(policy=policy, model=model), encoding="utf-8")


class Packed:
    """A policy behind the official interface, built once the tables show how many questions there are."""

    def __init__(self, policy: str, model: str) -> None:
        arrays = load_arrays(io.BytesIO(base64.b64decode(model)))
        self._kind, self._bank = load_policy(policy), Bank.from_arrays(arrays)
        self._learned = {name.removeprefix(_LEARNED): arrays[name] for name in arrays if name.startswith(_LEARNED)}
        self._built: Policy | None = None

    def select_feature(self, masked_data: ArrayLike, masked_binary_data: ArrayLike, can_query: ArrayLike) -> Array:
        """The column to ask each student next."""
        return self._policy(masked_data).select_feature(*map(np.asarray, (masked_data, masked_binary_data, can_query)))

    def update_model(self, masked_data: ArrayLike, masked_binary_data: ArrayLike, can_query: ArrayLike) -> None:
        """Take in the answers that were just revealed."""
        self._policy(masked_data).update_model(*map(np.asarray, (masked_data, masked_binary_data, can_query)))

    def predict(self, masked_data: ArrayLike, masked_binary_data: ArrayLike) -> Array:
        """A 0 or 1 for every student and question."""
        return self._policy(masked_data).predict(np.asarray(masked_data), np.asarray(masked_binary_data)).astype(int)

    def _policy(self, table: ArrayLike) -> Policy:
        bank, width = self._bank, np.shape(table)[1]
        if self._built is None or len(self._built.bank) != width:
            numbers = [str(column) for column in range(width)]
            if bank.places.keys() <= set(numbers):
                bank = bank.select(numbers)
            elif width != len(bank):
                raise UserError(
                    f"The tables have {width} columns, but the bank has {len(bank)} questions with other ids."
                )
            self._built = self._kind(bank, self._learned)
        return self._built
