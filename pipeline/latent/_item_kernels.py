"""Compiled steps of the item response fitter.

An item is a row `[easiness, loadings..., guessing logit]`, and `spread` holds the variance of each of those.
`axes` is a tuple with an entry for each dimension. Its length is part of its type, so loops over it are unrolled.
"""

import math

import numpy as np

from pipeline.compiled import Array, kernel

Axes = tuple[int, ...]


@kernel
def _invert(matrix: Array, size: int) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
    for pivot in range(size):
        scale = 1.0 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]


@kernel
def _moments(axes: Axes, items: Array, item: np.uint32, mean: Array, covariance: Array) -> tuple[float, float]:
    """The mean of an answer's logit, and the part of its variance that is due to the student."""
    logit, variance = items[item, 0], 0.0
    for d in range(len(axes)):
        logit += items[item, d + 1] * mean[d]
        for e in range(len(axes)):
            variance += items[item, d + 1] * covariance[d, e] * items[item, e + 1]
    return logit, variance


@kernel
def _chance(logit: float, variance: float) -> float:
    """The mean of the sigmoid over a normal logit, by the probit approximation."""
    return min(max(1.0 / (1.0 + math.exp(-logit / math.sqrt(1.0 + math.pi / 8 * variance))), 1e-6), 1.0 - 1e-6)


@kernel
def _student_step(
    axes: Axes, first: int, last: int, question: Array, correct: Array, items: Array, spread: Array, guess: Array,
    mean: Array, covariance: Array, scores: Array, work: Array, rate: float,
) -> float:  # fmt: skip
    """One Fisher scoring step for one student. It returns the largest move, which stays in `work[-1]`.

    `scores` takes each answer's gradient and information in the logit, and the guessing logit's pull relative to it.
    """
    dims = len(axes)
    for d in range(dims):
        work[dims, d] = -mean[d]
        for e in range(dims):
            work[d, e] = 1.0 if d == e else 0.0
    for row in range(first, last):
        if correct[row] < 0:
            continue
        item = np.uint32(question[row])
        logit, variance = _moments(axes, items, item, mean, covariance)
        known = _chance(logit, variance + spread[item, 0])
        p = guess[item] + (1.0 - guess[item]) * known
        gradient = (correct[row] - p) * known / p
        weight = (1.0 - p) * known * known / p
        scores[row - first, 0], scores[row - first, 1], scores[row - first, 2] = gradient, weight, guess[item] / known
        if correct[row] == 1 and guess[item] > 1e-9:
            # A right answer has already raised the ability, which would hide that it was a guess. Take it back out.
            wider = variance / max(1.0 - variance * weight, 0.1)
            unaided = guess[item] + (1.0 - guess[item]) * _chance(logit - wider * gradient, wider)
            scores[row - first, 2] *= (1.0 - unaided) / unaided * p / (1.0 - p)
        for d in range(dims):
            work[dims, d] += gradient * items[item, d + 1] - weight * spread[item, d + 1] * mean[d]
            work[d, d] += weight * spread[item, d + 1]
            for e in range(dims):
                work[d, e] += weight * items[item, d + 1] * items[item, e + 1]
    _invert(work, dims)
    largest = 0.0
    for d in range(dims):
        move = 0.0
        for e in range(dims):
            covariance[d, e] += rate * (work[d, e] - covariance[d, e])
            move += work[d, e] * work[dims, e]
        work[dims + 1, d] = rate * min(max(move, -1.0), 1.0)
        mean[d] += work[dims + 1, d]
        largest = max(largest, abs(work[dims + 1, d]))
    return largest


@kernel
def sweep(
    axes: Axes, starts: Array, question: Array, correct: Array, items: Array, spread: Array, guess: Array,
    means: Array, covariances: Array, scores: Array, totals: Array,
) -> None:  # fmt: skip
    """Step every student, and add to each item's information (the lower triangle) and gradient (the last row)."""
    dims, size = len(axes), len(axes) + 2
    work, slope = np.zeros((dims + 2, dims)), np.ones(dims + 2)
    for student in range(len(starts) - 1):
        first, last = starts[student], starts[student + 1]
        mean, covariance = means[student], covariances[student]
        _student_step(axes, first, last, question, correct, items, spread, guess, mean, covariance, scores, work, 1.0)
        for d in range(dims):
            slope[d + 1] = mean[d]
        for row in range(first, last):
            item, gradient, weight = np.uint32(question[row]), scores[row - first, 0], scores[row - first, 1]
            slope[dims + 1] = scores[row - first, 2]
            for d in range(dims):
                gradient -= weight * items[item, d + 1] * work[dims + 1, d]
            for d in range(size):
                totals[item, size, d] += gradient * slope[d]
                for e in range(d + 1):
                    totals[item, d, e] += weight * slope[d] * slope[e]
            for d in range(dims):
                for e in range(dims):
                    totals[item, size, d + 1] -= weight * covariance[d, e] * items[item, e + 1]
                    totals[item, d + 1, e + 1] += weight * covariance[d, e]


@kernel
def item_step(totals: Array, prior: Array, prior_spread: Array, items: Array, spread: Array) -> None:
    """One Fisher scoring step for every item, under its prior."""
    size = totals.shape[2]
    work, pull, move = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for item in range(len(items)):
        for d in range(size):
            pull[d] = totals[item, size, d] - (items[item, d] - prior[item, d]) / prior_spread[d]
            for e in range(d + 1):
                work[d, e] = work[e, d] = totals[item, d, e]
            work[d, d] += 1.0 / prior_spread[d]
        _invert(work, size)
        longest = 1.0
        for d in range(size):
            move[d] = 0.0
            for e in range(size):
                move[d] += work[d, e] * pull[e]
            longest = max(longest, abs(move[d]))
        for d in range(size):
            items[item, d] += move[d] / longest
            spread[item, d] = work[d, d]


@kernel
def score(
    axes: Axes, starts: Array, question: Array, correct: Array, items: Array, spread: Array, guess: Array,
    means: Array, covariances: Array, scores: Array, logits: Array, variances: Array,
) -> None:  # fmt: skip
    """Fit every student, then give each row's logit and its variance with the row's own answer taken back out."""
    work = np.zeros((means.shape[1] + 2, means.shape[1]))
    for student in range(len(starts) - 1):
        first, last = starts[student], starts[student + 1]
        mean, covariance = means[student], covariances[student]
        rate, heading = 1.0, 0.0
        for _ in range(20):
            answers = (question, correct, items, spread, guess)
            if _student_step(axes, first, last, *answers, mean, covariance, scores, work, rate) < 0.03:
                break
            # With guessing, full steps can swing back and forth for ever.
            rate, heading = rate / 2 if work[-1, 0] * heading < -0.02 else rate, work[-1, 0]
        for row in range(first, last):
            logit, variance = _moments(axes, items, np.uint32(question[row]), mean, covariance)
            if correct[row] >= 0:
                variance /= max(1.0 - variance * scores[row - first, 1], 0.1)
                logit -= variance * scores[row - first, 0]
            logits[row], variances[row] = logit, variance + spread[question[row], 0]


@kernel
def backfit(
    starts: Array, members: Array, share: Array, residual: Array, weight: Array, effects: Array, spread: float
) -> float:
    """One ridge pass over subjects' effects on their questions. It returns how many effects the data determines."""
    determined = 0.0
    for subject in range(len(effects)):
        pull, information = -effects[subject] / spread, 0.0
        for at in range(starts[subject], starts[subject + 1]):
            pull += weight[members[at]] * share[at] * residual[members[at]]
            information += weight[members[at]] * share[at] * share[at]
        move = pull / (information + 1.0 / spread)
        effects[subject] += move
        determined += information / (information + 1.0 / spread)
        for at in range(starts[subject], starts[subject + 1]):
            residual[members[at]] -= share[at] * move
    return determined
