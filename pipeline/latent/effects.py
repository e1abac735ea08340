"""A student's strengths and weaknesses, by subject, quiz and so on, from all their visible answers at once."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array, in_threads, kernel
from pipeline.latent.design import Design
from pipeline.latent.runs import bounds, parts, run_starts


@dataclass(frozen=True)
class Shifts:
    """What each slot adds to each row's logit, and the variance of that. Both are rows x slots."""

    mean: Array
    variance: Array


def fit_effects(student: Array, correct: Array, offset: Array, design: Design, variances: Array) -> Shifts:
    """Each student's effects on top of `offset`, with a normal prior of one variance for each slot.

    Rows are grouped by student. A `correct` of -1 marks a row to predict only.
    """
    shifts = Shifts(np.zeros((len(student), len(variances))), np.zeros((len(student), len(variances)), np.float32))
    starts = run_starts(student)
    rows = (np.array(correct, np.int8), np.array(offset, np.float32), design.starts, design.effects, design.weights)
    priors = (design.slots, 1 / variances[design.slots])
    in_threads(lambda part: _solve(bounds(starts, part), *rows, *priors, shifts.mean, shifts.variance), parts(starts))
    return shifts


@kernel
def _solve(
    runs: Array, correct: Array, offset: Array, starts: Array, effects: Array, weights: Array,
    slots: Array, precision: Array, shift: Array, variance: Array,
) -> None:  # fmt: skip
    """Find each student's posterior mode by preconditioned conjugate gradients, relearning the curvature as it goes."""
    size = len(slots)
    mean, pull, diagonal, direction, bend = (
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
    )
    owner, used, curvature = np.full(size, -1), np.zeros(size, np.int64), np.zeros(runs[-1] - runs[0])
    for student in range(len(runs) - 1):
        first, last, count = runs[student], runs[student + 1], 0
        for at in range(starts[first], starts[last]):
            if owner[effects[at]] != student:
                owner[effects[at]], mean[effects[at]], used[count] = student, 0.0, effects[at]
                count += 1
        for _ in range(2):
            for e in used[:count]:
                pull[e], diagonal[e], direction[e] = -mean[e] * precision[e], precision[e], 0.0
            for row in range(first, last):
                if correct[row] >= 0:
                    logit = np.float64(offset[row])
                    for at in range(starts[row], starts[row + 1]):
                        logit += weights[at] * mean[effects[at]]
                    p = 1.0 / (1.0 + math.exp(-logit))
                    curvature[row - first] = max(p * (1.0 - p), 0.02)
                    for at in range(starts[row], starts[row + 1]):
                        pull[effects[at]] += weights[at] * (correct[row] - p)
                        diagonal[effects[at]] += weights[at] * weights[at] * curvature[row - first]
            previous = 1.0
            for _ in range(4):
                left, along = 1e-30, 1e-30
                for e in used[:count]:
                    left += pull[e] * pull[e] / diagonal[e]
                for e in used[:count]:
                    direction[e] = pull[e] / diagonal[e] + left / previous * direction[e]
                    bend[e] = direction[e] * precision[e]
                for row in range(first, last):
                    if correct[row] >= 0:
                        move = 0.0
                        for at in range(starts[row], starts[row + 1]):
                            move += weights[at] * direction[effects[at]]
                        for at in range(starts[row], starts[row + 1]):
                            bend[effects[at]] += weights[at] * curvature[row - first] * move
                for e in used[:count]:
                    along += direction[e] * bend[e]
                for e in used[:count]:
                    mean[e] += left / along * direction[e]
                    pull[e] -= left / along * bend[e]
                previous = left
        for row in range(first, last):
            for at in range(starts[row], starts[row + 1]):
                shift[row, slots[effects[at]]] += weights[at] * mean[effects[at]]
                variance[row, slots[effects[at]]] += weights[at] * weights[at] / diagonal[effects[at]]
