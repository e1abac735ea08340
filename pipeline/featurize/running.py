"""Compiled passes over rows. Rows of one moment, which is one step of one student, never see each other."""

import numpy as np

from pipeline.compiled import Array, kernel


@kernel
def tally(codes: Array, values: Array, sums: Array) -> None:
    """Add each row of `values` to its code's row of `sums`."""
    for row in range(len(codes)):
        code = np.uint32(codes[row])
        for column in range(values.shape[1]):
            sums[code, column] += values[row, column]


@kernel
def earlier(codes: Array, moment: Array, values: Array, keep: float, sums: Array, out: Array) -> None:
    """Sum `values` over each row's earlier moments with its code. Each row multiplies the sum before it by `keep`."""
    first = 0
    while first < len(codes):
        last = first
        while last < len(codes) and moment[last] == moment[first]:
            for column in range(values.shape[1]):
                out[last, column] = sums[codes[last], column]
            last += 1
        for row in range(first, last):
            for column in range(values.shape[1]):
                sums[codes[row], column] = keep * sums[codes[row], column] + values[row, column]
        first = last


@kernel
def previous(codes: Array, moment: Array, latest: Array, out: Array) -> None:
    """Find the last row with each row's code at an earlier moment. `latest` starts at -1 for every code."""
    for row in range(len(codes)):
        before = latest[codes[row]]
        out[row] = out[before] if before >= 0 and moment[before] == moment[row] else before
        latest[codes[row]] = row


@kernel
def spans_before(codes: Array, time: Array, starts: Array, times: Array, first: Array, last: Array) -> None:
    """Find the stretch of each code's sorted `times` that lies strictly before each row's time."""
    for row in range(len(codes)):
        if codes[row] >= 0:
            low, high = starts[codes[row]], starts[codes[row] + 1]
            first[row] = low
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if times[middle] < time[row] else (low, middle)
            last[row] = low
