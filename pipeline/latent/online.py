"""An online filter: a student's effects, each with a variance, updated after every answer.

Each effect is a Gaussian that fades towards its prior between uses. An answer updates all of its effects by one
step of assumed density filtering, and practice then adds a gain.
"""

import math

import numpy as np

from pipeline.compiled import Array, in_threads, kernel
from pipeline.latent.design import Design
from pipeline.latent.effects import Shifts
from pipeline.latent.runs import bounds, parts, run_starts

VARIANCE, FADE_BY_STEP, FADE_BY_TIME, DRIFT, GAIN = range(5)
# The dynamics of one slot whose effects are standard normal and never change.
STEADY = np.array([[1.0, 0, 0, 0, 0]])
# In place of a result, this marks a row that reads the effects without counting as a use of them.
PEEK = -2


def run_filter(
    student: Array, step: Array, time: Array, correct: Array, offset: Array, design: Design, dynamics: Array
) -> Shifts:
    """Each row's effects as they stood before its step. Rows are sorted by student and step.

    `dynamics` has a row for each slot: prior variance; fading for each step and for each log hour since the effect was
    last used; and the variance and mean that one answer adds. `time` is in seconds, and may be NaN.
    """
    shifts = Shifts(np.zeros((len(student), len(dynamics))), np.zeros((len(student), len(dynamics)), np.float32))
    starts = run_starts(student)
    rows = (
        np.array(step, np.int32),
        np.array(time, np.float64),
        np.array(correct, np.int8),
        np.array(offset, np.float32),
    )
    model = (design.starts, design.effects, design.weights, design.slots, np.ascontiguousarray(dynamics))
    in_threads(lambda part: _filter(bounds(starts, part), *rows, *model, shifts.mean, shifts.variance), parts(starts))
    return shifts


@kernel
def _filter(
    runs: Array, step: Array, time: Array, correct: Array, offset: Array, starts: Array, effects: Array,
    weights: Array, slots: Array, dynamics: Array, shift: Array, variance: Array,
) -> None:  # fmt: skip
    size = len(slots)
    mean, spread, last_step, last_time, owner = (
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
        np.full(size, -1),
    )
    for student in range(len(runs) - 1):
        first = runs[student]
        while first < runs[student + 1]:
            last = first
            while last < runs[student + 1] and step[last] == step[first]:
                for at in range(starts[last], starts[last + 1]):
                    e, slot = effects[at], slots[effects[at]]
                    level, doubt = 0.0, dynamics[slot, VARIANCE]
                    if owner[e] == student:
                        fade = dynamics[slot, FADE_BY_STEP] * (step[last] - last_step[e])
                        if time[last] > last_time[e]:
                            fade += dynamics[slot, FADE_BY_TIME] * math.log(1.0 + (time[last] - last_time[e]) / 3600.0)
                        keep = math.exp(-fade)
                        level, doubt = keep * mean[e], keep * keep * spread[e] + (1.0 - keep * keep) * doubt
                    if correct[last] != PEEK:
                        owner[e], mean[e], spread[e] = student, level, doubt
                        last_step[e], last_time[e] = step[last], time[last]
                    shift[last, slot] += weights[at] * level
                    variance[last, slot] += weights[at] * weights[at] * doubt
                last += 1
            for row in range(first, last):
                if correct[row] < 0:
                    continue
                logit, total = np.float64(offset[row]), 0.0
                for at in range(starts[row], starts[row + 1]):
                    logit += weights[at] * mean[effects[at]]
                    total += weights[at] * weights[at] * spread[effects[at]]
                damp = 1.0 / math.sqrt(1.0 + 0.3927 * total)
                p = 1.0 / (1.0 + math.exp(-logit * damp))
                scale = 1.0 / (1.0 + total * p * (1.0 - p))
                for at in range(starts[row], starts[row + 1]):
                    e, slot = effects[at], slots[effects[at]]
                    share = weights[at] * spread[e]
                    mean[e] += share * scale * (correct[row] - p) + weights[at] * dynamics[slot, GAIN] * (1.0 - p)
                    spread[e] += dynamics[slot, DRIFT] - share * share * scale * p * (1.0 - p)
            first = last
