"""Answers that are grouped by student, as runs of rows."""

from itertools import pairwise

import numpy as np

from pipeline.compiled import Array

_PARTS, _ROWS_WORTH_A_PART = 4, 25_000


def run_starts(values: Array) -> Array:
    """Where each run of equal values starts, followed by the total length."""
    if len(values) == 0:
        return np.zeros(1, np.int64)
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])


def parts(starts: Array) -> list[slice]:
    """Slices of the runs that share the rows out among threads.

    They depend on the data alone, so sums come out the same at any thread count.
    """
    count = int(np.clip(starts[-1] // _ROWS_WORTH_A_PART, 1, _PARTS))
    edges = np.searchsorted(starts, np.linspace(0, starts[-1], count + 1))
    return [slice(int(edges[part]), int(edges[part + 1])) for part in range(count)]


def bounds(starts: Array, part: slice) -> Array:
    """The starts of the runs in `part`, followed by the end of its last."""
    return starts[part.start : part.stop + 1]


def batches(student: Array, rows: int) -> list[slice]:
    """Slices of about `rows` rows that never cut a student in two."""
    if 0 < len(student) <= rows:
        return [slice(0, len(student))]
    starts = run_starts(student)
    edges = np.unique(starts[np.searchsorted(starts, [*range(0, len(student), rows), len(student)])])
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]
