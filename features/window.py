"""The nine answers around each row, as the inputs of the `ocd` learner. No other learner is given these columns."""

import numpy as np
import polars as pl

from pipeline.features import MISSING, Array, Catalog, Settings, View, at

_SLOTS = 9
_BLOCK = _SLOTS + 1
_LONG_GAP = 7 * 86_400
_NEW = -2


class Params(Settings):
    shuffle: bool = False
    """Fill the slots at random from the student's history. This is the control that shows what order is worth."""


def calibrate(catalog: Catalog) -> dict[str, float]:
    return {name: catalog.size(name) for name in ("question", "quiz")}


def transform(rows: pl.DataFrame, params: Params, protocol: str, constants: dict[str, float]) -> pl.DataFrame:
    view = View(rows)
    # The code of an id first met at scoring time depends on what else is being scored, so all such ids share one.
    question, quiz = (
        np.where(view.ints(name) < constants[name], view.ints(name), _NEW) for name in ("question", "quiz")
    )
    if params.shuffle:
        slots = _shuffled(view, question, protocol)
    else:
        slots = _latest(view) if protocol == "forecast" else _in_blocks(view, quiz)
    fields = {"question": question, "option": view.ints("option").astype(np.int8), "correct": view.correct}
    columns = {
        f"_window_{name}_{number}": at(values, slot, MISSING)
        for name, values in fields.items()
        for number, slot in enumerate(slots.T)
    }
    return view.frame({"_window_question": question, **columns})


def _span(label: Array, positions: Array) -> tuple[Array, Array]:
    """Where the stretch of equal labels around each position starts and ends. The labels are sorted."""
    return np.searchsorted(label, label[positions], "left"), np.searchsorted(label, label[positions], "right")


def _latest(view: View) -> Array:
    """The positions of the last nine answers at strictly earlier steps, oldest first."""
    slots = _span(view.moment, view.wanted)[0][:, None] + np.arange(-_SLOTS, 0)
    return np.asarray(np.where(slots < _span(view.student, view.wanted)[0][:, None], MISSING, slots))


def _in_blocks(view: View, quiz: Array) -> Array:
    """The paper's windows: the rest of the block's first ten rows or, past those, the nine rows before."""
    order, run_starts = _runs(view, quiz)
    place = np.argsort(order)[view.wanted]
    blocks = _block_starts(view.student, run_starts)
    first, end = _span(view.student, view.wanted)
    start = np.maximum(blocks[np.searchsorted(blocks, place, "right") - 1], place - _SLOTS)
    slots = np.minimum(start, end - _BLOCK)[:, None] + np.arange(_SLOTS)
    slots += slots >= place[:, None]
    return np.where(slots < first[:, None], MISSING, order.take(slots, mode="clip"))


def _runs(view: View, quiz: Array) -> tuple[Array, Array]:
    """An order of the rows with each student's short runs first, and the places in it where runs start."""
    order = np.lexsort((quiz, view.student))
    starts = (np.diff(view.student, prepend=-1) != 0) | (np.diff(quiz[order], prepend=0) != 0)
    starts |= _is_long(starts) & (np.diff(view.floats("time")[order], prepend=np.nan) > _LONG_GAP)
    short_first = np.lexsort((_is_long(starts), view.student))
    return order[short_first], np.flatnonzero(starts[short_first])


def _is_long(starts: Array) -> Array:
    run = np.cumsum(starts)
    return np.asarray(np.bincount(run)[run] >= _BLOCK)


def _block_starts(student: Array, run_starts: Array) -> Array:
    """Join runs until a block has ten rows. Each turn of the loop finds the next block of every student."""
    found = [np.flatnonzero(np.diff(student, prepend=-1))]
    while len(latest := found[-1]):
        following = at(run_starts, np.searchsorted(run_starts, latest + _BLOCK), MISSING)
        found.append(following[at(student, following, MISSING) == student[latest]])
    return np.sort(np.concatenate(found))


def _shuffled(view: View, question: Array, protocol: str) -> Array:
    """Nine different answers from all that the protocol allows, drawn by a hash so that other students play no part."""
    first, end = _span(view.student, view.wanted)
    count = (_span(view.moment, view.wanted)[0] if protocol == "forecast" else end - 1) - first
    keys = pl.DataFrame([question[view.wanted], question[first], view.ints("step")[view.wanted]])
    slots = np.empty((len(first), _SLOTS), np.int64)
    for number in range(_SLOTS):
        drawn = first + (keys.hash_rows(number) // 2).cast(pl.Int64).to_numpy() % np.maximum(count - number, 1)
        for taken in np.sort(np.column_stack([view.wanted, slots[:, :number]])).T:
            drawn += drawn >= taken
        slots[:, number] = drawn
    return np.where(np.arange(_SLOTS) < count[:, None], slots, MISSING)[:, ::-1]
