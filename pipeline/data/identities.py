"""Hashes of the user's ids, which are the same in every release, on every machine and whatever else the log holds."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.log import Log


def hash_ids(ids: pl.Series) -> Array:
    return np.frombuffer(b"".join(blake2b(each.encode(), digest_size=8).digest() for each in ids.to_list()), "<u8")


def uniform(hashes: Array, seed: int, purpose: str) -> Array:
    """A number in [0, 1) for each hash. Those of other seeds and purposes are independent of it."""
    return np.asarray((_mixed(hashes ^ hash_ids(pl.Series([f"{purpose} {seed}"]))) >> 11) * 2.0**-53)


def _mixed(values: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> shift
        values *= np.uint64(factor)
    values ^= values >> 31
    return values


@dataclass
class Identities:
    """What a split can keep together."""

    log: Log

    @cached_property
    def unit(self) -> Array:
        return self.log.answers["student"].to_numpy()

    def of(self, by: str) -> tuple[Array, Array]:
        """The hash of each distinct student, question or row, and each answer's place among them."""
        if by == "row":
            return self._rows
        codes = self.unit if by == "student" else self.log.answers[by].to_numpy()
        used = np.bincount(codes, minlength=self.log.catalog.size(by)) > 0
        return hash_ids(self.log.catalog.ids[by])[used], (np.cumsum(used, dtype=np.int32) - 1)[codes]

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        answers, ids = self.log.answers, self.log.catalog.ids
        attempt = answers.select(pl.int_range(pl.len()).over("student", "question")).to_series().to_numpy()
        cell = _mixed(hash_ids(ids["student"])[self.unit]) ^ hash_ids(ids["question"])[answers["question"].to_numpy()]
        return _mixed(cell) + attempt.astype(np.uint64), np.arange(answers.height)
