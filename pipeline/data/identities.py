"""Hashes of the user's ids, which are the same in every release, on every machine and whatever else the log holds."""

from functools import cached_property
from hashlib import blake2b

import numpy as np
import polars as pl

from pipeline.compiled import Array, kernel
from pipeline.data.cells import count_cells
from pipeline.data.copies import copies_note, find_copies, spare_students
from pipeline.data.log import Log
from pipeline.data.pasted import pasted_students


def hash_ids(ids: pl.Series) -> Array:
    return np.frombuffer(b"".join(blake2b(each.encode(), digest_size=8).digest() for each in ids.to_list()), "<u8")


def uniform(hashes: Array, seed: int, purpose: str) -> Array:
    """A number in [0, 1) for each hash. Those of other seeds and purposes are independent of it."""
    mixed: Array = hashes ^ hash_ids(pl.Series([f"{purpose} {seed}"]))
    _mix(mixed)
    mixed >>= 11
    return np.asarray(mixed * 2.0**-53)


@kernel
def _mix(values: Array) -> None:
    """SplitMix64's finaliser, in place."""
    for at in range(len(values)):
        value = (values[at] ^ (values[at] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        values[at] = value ^ (value >> np.uint64(31))


class Identities:
    """What a split can keep together. A copy takes the identity of the first of the students that it copies."""

    def __init__(self, log: Log) -> None:
        self.log, self.student = log, log.answers["student"].to_numpy()
        cells, self._attempt = count_cells(log.answers)
        self._first, self._pasted = find_copies(log.answers, cells, log.catalog.signals), pasted_students(cells)
        self.spare = spare_students(cells, self._first)
        self.unit = self._first[self.student]

    def of(self, by: str) -> tuple[Array, Array]:
        """The hash of each distinct student, question or row, and each answer's place among them."""
        if by == "row":
            return self._rows
        codes = self.unit if by == "student" else self.log.answers[by].to_numpy()
        used = np.zeros(self.log.catalog.size(by), bool)
        used[codes] = True
        return hash_ids(self.log.catalog.ids[by])[used], (np.cumsum(used, dtype=np.int32) - 1)[codes]

    @cached_property
    def doubled(self) -> Array:
        """The rows of students whose answers may be in the log twice. There, a question's attempts are one row."""
        return np.asarray((self._pasted | (np.bincount(self._first)[self._first] > 1))[self.student])

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        ids, doubled = self.log.catalog.ids, self.doubled
        hashes = (hash_ids(ids["student"]) * np.uint64(3))[self.unit]
        hashes ^= hash_ids(ids["question"])[self.log.answers["question"].to_numpy()]
        _mix(hashes)
        hashes += (self._attempt * ~doubled).astype(np.uint64)
        shared, among = np.unique(hashes[doubled], return_inverse=True)
        place = np.cumsum(~doubled, dtype=np.int32) + (len(shared) - 1)
        place[doubled] = among
        return np.concatenate([shared, hashes[~doubled]]), place

    def notes(self) -> list[str]:
        repeats = np.count_nonzero(self._attempt[self._pasted[self.student]]) if self._pasted.any() else 0
        pasted = (
            f"Rows that repeat a student's answer too faithfully to be new attempts: {repeats:,}. "
            "Each is kept with the original in every split, block and fold. Were they pasted twice?"
        )
        return copies_note(self._first, self.spare, self.log.catalog.ids["student"]) + [pasted] * bool(repeats)
