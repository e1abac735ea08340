"""Sums of any values over any key, under either protocol. Every encoding is a ratio of these.

A key that holds the student is summed from that student's own rows, so it needs no state. Any other key is summed in
`fit`. Under forecast, a key that holds a class, quiz or date sums only earlier answers.
"""

from collections.abc import Sequence
from typing import Annotated, TypeAlias

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from pipeline.compiled import Array
from pipeline.featurize import running
from pipeline.featurize.family import Layout, State
from pipeline.featurize.index import Index
from pipeline.featurize.view import View, at
from pipeline.latent.runs import run_starts

DATED = frozenset({"group", "quiz", "scheme", "_date"})
MOST_KEYS, MOST_KEY_COLUMNS = 2_000, 12
# A dated key's first answers count at once. Later ones count in batches that multiply their number by this.
_EXACT, _GROWTH = 32, 1.06


Key: TypeAlias = Annotated[
    list[str],
    BeforeValidator(
        lambda key: key.split("+") if isinstance(key, str) else key, json_schema_input_type=str | list[str]
    ),
    Field(min_length=1, max_length=MOST_KEY_COLUMNS),
]
Keys: TypeAlias = Annotated[
    list[Key],
    Field(max_length=MOST_KEYS),
    AfterValidator(lambda keys: [list(key) for key in dict.fromkeys(map(tuple, keys))]),
]


def name_of(key: Sequence[str]) -> str:
    return "+".join(key)


def is_dated(key: Sequence[str], protocol: str) -> bool:
    return protocol == "forecast" and "student" not in key and not DATED.isdisjoint(key)


def refuse_keys(keys: Sequence[Sequence[str]], layout: Layout) -> str | None:
    """Why these keys cannot be used, if one is unknown before the answer, or needs dates that the log lacks."""
    for name in (name for key in keys for name in key if name in layout.availability.unknown):
        return f"'{name}' is an outcome, not known before the student answers, so a key cannot hold it."
    dated = [name_of(key) for key in keys if is_dated(key, layout.protocol)]
    if dated and not layout.calendar:
        return f"key '{dated[0]}' needs the future: without dates, classmates' answers cannot be put in order."
    return None


def fit_sums(source: View, key: Sequence[str], values: Array, protocol: str, others: bool = False) -> State:
    """The state for one key. With `others`, or for a dated key, a student's own answers are left out of what they read.

    A key that holds the question keeps them. They are few and earlier, and a table of them would be as long as the log.
    """
    if "student" in key:
        return {}
    dated = is_dated(key, protocol)
    keys = {"all": key} | ({"own": ["student", *key]} if (others or dated) and "question" not in key else {})
    if not dated:
        return {name: _fit_table(source, columns, values) for name, columns in keys.items()}
    rows, times = source.chronology
    state = {}
    for name, columns in keys.items():
        index, codes = Index.build([source.bits(column) for column in columns])
        codes, rows, times = _grouped(codes[rows], rows, times)
        times = _batched(codes, times) if name == "all" else times
        state[name] = _timeline(index, codes, times, values.take(rows, axis=0))
    return state


def read_sums(rows: View, key: Sequence[str], values: Array, state: State, protocol: str) -> Array:
    """The sums for the wanted rows. `values` are the rows' own, and are zero where a label is hidden."""
    if "student" in key:
        return rows.known(values, protocol, *key).take(rows.wanted, axis=0)
    sums = _read(rows, key, state["all"])
    return sums - _read(rows, ["student", *key], state["own"]) if "own" in state else sums


def _fit_table(source: View, key: Sequence[str], values: Array) -> State:
    index, codes = Index.build([source.bits(name) for name in key])
    sums = np.zeros((len(index), values.shape[1]))
    running.tally(codes, np.ascontiguousarray(values, np.float32), sums)
    return {**vars(index.compact()), "sums": sums.astype(np.float32)}


def _grouped(codes: Array, *columns: Array) -> list[Array]:
    """`codes` and `columns`, in a stable sort by code."""
    packed = codes.astype(np.int64) << 32 | np.arange(len(codes))
    packed.sort()
    order = packed.astype(np.int32)
    return [column[order] for column in (codes, *columns)]


def _batched(codes: Array, times: Array) -> Array:
    """Delay a key's answers, after its first few, to the end of their batch. So its timeline grows as a logarithm."""
    starts = run_starts(codes)
    rank = np.arange(len(codes), dtype=np.int32) - np.repeat(starts[:-1].astype(np.int32), np.diff(starts))
    places = np.arange(rank.max(initial=0) + 1)
    batch = np.where(places < _EXACT, places, _EXACT + np.log(np.maximum(places / _EXACT, 1)) // np.log(_GROWTH))
    ends = _ends(codes, batch.astype(np.int32)[rank], np.isinf(times))
    return np.repeat(times[ends], np.diff(ends, prepend=-1))


def _timeline(index: Index, codes: Array, times: Array, values: Array) -> State:
    """Running totals, with an entry for each code and time. The rows are sorted by those."""
    ends = _ends(codes, times)
    totals = np.zeros((len(ends) + 1, values.shape[1]), np.int32 if values.dtype == bool else np.float64)
    for column in range(values.shape[1]):
        totals[1:, column] = np.cumsum(values[:, column], dtype=totals.dtype)[ends]
    starts = np.searchsorted(codes[ends], np.arange(len(index) + 1, dtype=np.int32))
    return {**vars(index.compact()), "starts": starts, "times": times[ends], "totals": totals}


def _ends(*columns: Array) -> Array:
    """The last row of each run in which no column changes."""
    changes = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(np.append(changes, True)[: len(columns[0])])


def _read(rows: View, key: Sequence[str], table: State) -> Array:
    codes = Index(table["hashes"], table["slots"]).find([_picked(rows.bits(name), rows.wanted) for name in key])
    if "sums" in table:
        return at(table["sums"], codes, 0)
    time = rows.floats("time")
    # A row with no time comes just after the student's last known answer.
    time = np.where(np.isnan(time), at(time, rows.previous()), time)[rows.wanted]
    spans = np.zeros((2, len(codes)), np.int64)
    running.spans_before(codes, time, table["starts"], table["times"], *spans)
    return np.asarray(table["totals"][spans[1]] - table["totals"][spans[0]], np.float32)


def _picked(column: Array, positions: Array) -> Array:
    picked = column.take(positions)
    picked.flags.writeable = False
    return picked
