"""Dense codes for combinations of columns, through a compiled hash table.

A combination is known by a 64-bit hash of its values. Two of ten million share one with a chance of 3 in a million.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array, kernel

_CHUNK = 131_072


@dataclass(frozen=True)
class Index:
    """`hashes` holds each code's hash, and `slots` is an open-addressed table of codes."""

    hashes: Array
    slots: Array

    @classmethod
    def build(cls, columns: Sequence[Array]) -> tuple["Index", Array]:
        """Index Int32 columns, and give each row's code. Codes count up in order of first appearance."""
        n_rows = len(columns[0])
        codes, hashes, slots, count = np.empty(n_rows, np.int32), np.empty(n_rows, np.uint64), np.empty(0, np.int32), 0
        for start in range(0, n_rows, _CHUNK):
            chunk = _hashed(columns, start)
            if len(slots) < 2 * (count + len(chunk)):
                slots = _slots_for(hashes[:count], room=2 * count + len(chunk))
            count = _probe(chunk, slots, hashes, count, True, codes[start : start + _CHUNK])
        return cls(hashes[:count], slots), codes

    def compact(self) -> "Index":
        return Index(self.hashes.copy(), _slots_for(self.hashes, room=len(self.hashes)))

    def find(self, columns: Sequence[Array]) -> Array:
        """Each row's code, or -1."""
        codes = np.empty(len(columns[0]), np.int32)
        for start in range(0, len(codes), _CHUNK):
            _probe(_hashed(columns, start), self.slots, self.hashes, 0, False, codes[start : start + _CHUNK])
        return codes

    def __len__(self) -> int:
        return len(self.hashes)


def _slots_for(hashes: Array, room: int) -> Array:
    slots = np.full(1 << (2 * room).bit_length(), -1, np.int32)
    _probe(hashes, slots, hashes, 0, True, np.empty(len(hashes), np.int32))
    return slots


def _hashed(columns: Sequence[Array], start: int) -> Array:
    hashes = np.zeros(min(_CHUNK, len(columns[0]) - start), np.uint64)
    for column in columns:
        _mix(hashes, column[start : start + _CHUNK])
    return hashes


@kernel
def _mix(hashes: Array, column: Array) -> None:
    for row in range(len(hashes)):
        mixed = (hashes[row] + np.uint64(column[row]) + np.uint64(0x632BE59BD9B4E019)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        hashes[row] = mixed ^ (mixed >> np.uint64(32))


@kernel
def _probe(wanted: Array, slots: Array, hashes: Array, count: int, insert: bool, codes: Array) -> int:
    mask = np.uint64(len(slots) - 1)
    for row in range(len(wanted)):
        slot = wanted[row] & mask
        code = slots[slot]
        while code >= 0 and hashes[np.uint32(code)] != wanted[row]:
            slot = (slot + np.uint64(1)) & mask
            code = slots[slot]
        if code < 0 and insert:
            slots[slot], hashes[count], code = count, wanted[row], count
            count += 1
        codes[row] = code
    return count
