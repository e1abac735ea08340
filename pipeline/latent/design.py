"""Which of a student's own effects bear on each answer, and the search for those effects' priors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from pipeline.compiled import Array, kernel

# The change in a log parameter that slopes are taken over, and the gain in log likelihood under which the search stops.
_NUDGE, _WORTH_A_STEP = 0.01, 3.0


@dataclass(frozen=True)
class Slot:
    """One kind of effect. Row `i` takes the effects in row `codes[i]` of `table`, or none where the code is -1."""

    codes: Array
    table: csr_array

    @classmethod
    def one_each(cls, codes: Array, size: int) -> "Slot":
        """An effect for each code."""
        return cls(codes, csr_array((np.ones(size), np.arange(size), np.arange(size + 1)), shape=(size, size)))

    @classmethod
    def shared(cls, codes: Array, weights: Array) -> "Slot":
        """A single effect, which each code takes with its own weight."""
        size = len(weights)
        return cls(codes, csr_array((weights, np.zeros(size, np.int32), np.arange(size + 1)), shape=(size, 1)))


@dataclass(frozen=True)
class Design:
    """Row `i` takes `effects[starts[i]:starts[i + 1]]` with `weights`. Effect `e` is of slot number `slots[e]`."""

    starts: Array
    effects: Array
    weights: Array
    slots: Array

    @classmethod
    def of(cls, slots: Sequence[Slot]) -> "Design":
        lengths = sum(np.append(np.diff(slot.table.indptr), 0)[slot.codes] for slot in slots)
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        effects, weights, filled = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32), starts[:-1].copy()
        sizes = [slot.table.shape[1] for slot in slots]
        for slot, first in zip(slots, np.cumsum([0, *sizes]), strict=False):
            table = (slot.table.indptr.astype(np.int64), slot.table.indices.astype(np.int32) + int(first))
            _fill(np.array(slot.codes, np.int32), *table, slot.table.data.astype(np.float32), filled, effects, weights)
        return cls(starts, effects, weights, np.repeat(np.arange(len(slots), dtype=np.int32), sizes))


@kernel
def _fill(
    codes: Array, starts: Array, members: Array, shares: Array, filled: Array, effects: Array, weights: Array
) -> None:
    for row in range(len(codes)):
        if codes[row] >= 0:
            for at in range(starts[codes[row]], starts[codes[row] + 1]):
                effects[filled[row]], weights[filled[row]] = members[at], shares[at]
                filled[row] += 1


def best_priors(logits: Callable[[Array], Array], correct: Array, start: Array, steps: int) -> Array:
    """The log parameters for which `logits(parameters)` best predicts `correct`, shrunk towards `start`.

    Each Gauss-Newton step calls `logits` once for each parameter, and a few steps are enough.
    """
    first = start.ravel()

    def tried(flat: Array) -> tuple[float, Array, Array]:
        logit = logits(flat.reshape(start.shape)).astype(np.float64)
        misfit = np.logaddexp(0, (1.0 - 2.0 * correct) * logit).sum()
        return float(misfit + ((flat - first) ** 2).sum() / 2), flat, logit

    (loss, best, logit), free = tried(first), np.eye(len(first))
    for _ in range(steps):
        slopes = np.array([logits((best + _NUDGE * axis).reshape(start.shape)) - logit for axis in free]) / _NUDGE
        matters = slopes.any(axis=1)
        if not matters.any():
            break
        free, slopes, p = free[matters], slopes[matters], expit(logit)
        information = slopes * (p * (1 - p)) @ slopes.T + np.eye(len(free))
        move = np.linalg.solve(information, slopes @ (correct - p) - free @ (best - first)) @ free
        reached = (np.clip(best + np.clip(rate * move, -1.5, 1.5), first - 5, first + 4) for rate in (1, 0.5, 0.15))
        before = loss
        loss, best, logit = min((loss, best, logit), *map(tried, reached), key=itemgetter(0))
        if before - loss < _WORTH_A_STEP:
            break
    return best.reshape(start.shape)
