"""Compiled steps of the item response fitter.

An item is a row `[easiness, loadings..., guessing logit]`, and `spread` holds the variance of each of those.
Symmetric matrices are packed, lower triangle row by row, so that an answer's share of one is a single vector operation.
`axes` is a tuple with an entry for each dimension. Its length is part of its type, so loops over it are unrolled.
"""

import math
from typing import Any

import numpy as np

from pipeline.compiled import Array, kernel

Axes = tuple[int, ...]


def terms_of(items: Array, spread: Array, guess: Array) -> Array:
    """What a student's step reads of each item.

    In order: its loadings' products, their variances, the loadings, easiness, its variance, and the guessing floor.
    """
    loadings, (left, right) = items[:, 1:-1].astype(np.float32), np.tril_indices(items.shape[1] - 2)
    parts = [loadings[:, left] * loadings[:, right], spread[:, 1:-1], loadings, items[:, :1], spread[:, :1]]
    return np.ascontiguousarray(np.hstack([*parts, guess[:, None]], dtype=np.float32))


def totals_width(dimensions: int) -> int:
    """An item's totals are sums over its answers, where x is 1 and then the student's ability.

    In order: the weight times x, times the abilities' products, and times their covariance; the gradient times x; and
    for guessing, the weighted pull times x, the gradient times the pull, and the weight times the pull's square.
    """
    return (dimensions + 3) * (dimensions + 1) + 2


@kernel
def _invert(matrix: Array, size: int, scratch: Array) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination. A copied pivot row lets it vectorise."""
    for pivot in range(size):
        scale = 1.0 / matrix[pivot, pivot]
        for column in range(size):
            scratch[column] = matrix[pivot, column] * scale
        for row in range(size):
            factor = matrix[row, pivot]
            for column in range(size):
                matrix[row, column] -= factor * scratch[column]
            matrix[row, pivot] = -factor * scale
        for column in range(size):
            matrix[pivot, column] = scratch[column]
        matrix[pivot, pivot] = scale


@kernel
def invert_each(matrices: Array, scratch: Array) -> None:
    for number in range(len(matrices)):
        _invert(matrices[number], len(scratch), scratch)


@kernel
def _pack(axes: Axes, mean: Array, covariance: Array, belief: Array) -> None:
    """A student's belief as `_moments` takes it: the covariance, doubled off its diagonal, and then the mean."""
    dims, at = len(axes), 0
    for d in range(dims):
        belief[dims * (dims + 1) // 2 + d] = mean[d]
        for e in range(d + 1):
            belief[at] = covariance[d, e] if d == e else 2 * covariance[d, e]
            at += 1


@kernel
def _moments(axes: Axes, terms: Array, item: np.uint32, belief: Array) -> tuple[Any, Any]:
    """The mean of an answer's logit, and the part of its variance that is due to the student."""
    dims = len(axes)
    pairs = dims * (dims + 1) // 2
    logit, variance = terms[item, pairs + 2 * dims], np.float32(0)
    for at in range(pairs):
        variance += terms[item, at] * belief[at]
    for d in range(dims):
        logit += terms[item, pairs + dims + d] * belief[pairs + d]
    return logit, variance


@kernel
def _chance(logit: float, variance: float) -> float:
    """The mean of the sigmoid over a normal logit, by the probit approximation."""
    return min(max(1.0 / (1.0 + math.exp(-logit / math.sqrt(1.0 + math.pi / 8 * variance))), 1e-6), 1.0 - 1e-6)


@kernel
def _student_step(
    axes: Axes, first: int, last: int, question: Array, correct: Array, terms: Array, mean: Array, covariance: Array,
    scores: Array, belief: Array, sums: Array, work: Array, rate: float,
) -> float:  # fmt: skip
    """One Fisher scoring step for one student. It returns the largest move, which stays in `work[-1]`.

    `scores` takes each answer's gradient and information in the logit, and the guessing logit's pull relative to it.
    """
    dims = len(axes)
    pairs = dims * (dims + 1) // 2
    _pack(axes, mean, covariance, belief)
    for at in range(len(sums)):
        sums[at] = 0
    for d in range(dims):
        work[dims, d] = -mean[d]
    for row in range(first, last):
        if correct[row] < 0:
            continue
        item, own = np.uint32(question[row]), np.uint64(row - first)
        logit, variance = _moments(axes, terms, item, belief)
        known, guess = _chance(logit, variance + terms[item, pairs + 2 * dims + 1]), terms[item, pairs + 2 * dims + 2]
        p = guess + (1.0 - guess) * known
        gradient = (correct[row] - p) * known / p
        weight = (1.0 - p) * known * known / p
        scores[own, 0], scores[own, 1], scores[own, 2] = gradient, weight, guess / known
        if guess > 1e-9 and correct[row] == 1:
            # A right answer has already raised the ability, which would hide that it was a guess. Take it back out.
            wider = variance / max(1.0 - variance * weight, 0.1)
            unaided = guess + (1.0 - guess) * _chance(logit - wider * gradient, wider)
            scores[own, 2] *= (1.0 - unaided) / unaided * p / (1.0 - p)
        for at in range(len(sums)):
            sums[at] += np.float32(weight) * terms[item, at]
        for d in range(dims):
            work[dims, d] += gradient * terms[item, pairs + dims + d]
    at = 0
    for d in range(dims):
        for e in range(d + 1):
            work[d, e] = work[e, d] = sums[at]
            at += 1
        work[d, d] += 1.0 + sums[pairs + d]
        work[dims, d] -= sums[pairs + d] * mean[d]
    _invert(work, dims, work[dims + 1])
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
    axes: Axes, starts: Array, question: Array, correct: Array, terms: Array, means: Array, covariances: Array,
    scores: Array, belief: Array, sums: Array, work: Array, own: Array, totals: Array,
) -> None:  # fmt: skip
    """Step every student, and add their answers to the items' totals. `own` takes the part that the weight scales."""
    dims = len(axes)
    pairs = dims * (dims + 1) // 2
    pulls = dims + 1 + 2 * pairs
    for student in range(len(starts) - 1):
        first, last = starts[student], starts[student + 1]
        mean, covariance = means[student], covariances[student]
        _student_step(axes, first, last, question, correct, terms, mean, covariance, scores, belief, sums, work, 1.0)
        own[0], at = 1, dims + 1
        for d in range(dims):
            own[d + 1] = mean[d]
            for e in range(d + 1):
                own[at], own[at + pairs] = mean[d] * mean[e], covariance[d, e]
                at += 1
        for row in range(first, last):
            item, place = np.uint32(question[row]), np.uint64(row - first)
            gradient, weight, pull = scores[place, 0], scores[place, 1], scores[place, 2]
            for d in range(dims):
                gradient -= weight * terms[item, pairs + dims + d] * np.float32(work[dims + 1, d])
            for at in range(len(own)):
                totals[item, at] += weight * own[at]
            for d in range(dims + 1):
                totals[item, pulls + d] += gradient * own[d]
            if pull > 1e-6:
                for d in range(dims + 1):
                    totals[item, pulls + dims + 1 + d] += weight * pull * own[d]
                totals[item, pulls + 2 * dims + 2] += gradient * pull
                totals[item, pulls + 2 * dims + 3] += weight * pull * pull


@kernel
def item_step(
    totals: Array, first: int, last: int, prior: Array, prior_spread: Array, items: Array, spread: Array, work: Array
) -> None:
    """One Fisher scoring step for these items, under their prior. `totals` has each part's, and is left at zero."""
    size = items.shape[1]
    dims = size - 2
    pairs = dims * (dims + 1) // 2
    pulls, total, pull, move = dims + 1 + 2 * pairs, work[size], work[size + 1], work[size + 2]
    for item in range(first, last):
        for at in range(len(total)):
            total[at] = 0
        for part in range(len(totals)):
            for at in range(len(total)):
                total[at] += totals[part, item, at]
                totals[part, item, at] = 0
        for d in range(dims + 1):
            work[0, d] = work[d, 0] = total[d]
            work[dims + 1, d] = work[d, dims + 1] = total[pulls + dims + 1 + d]
            pull[d] = total[pulls + d]
        pull[dims + 1], work[dims + 1, dims + 1], at = total[-2], total[-1], dims + 1
        for d in range(1, dims + 1):
            for e in range(1, d + 1):
                work[d, e] = work[e, d] = total[at] + total[at + pairs]
                pull[d] -= total[at + pairs] * items[item, e]
                pull[e] -= total[at + pairs] * items[item, d] * (d != e)
                at += 1
        for d in range(size):
            pull[d] -= (items[item, d] - prior[item, d]) / prior_spread[d]
            work[d, d] += 1.0 / prior_spread[d]
        _invert(work, size, move)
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
    axes: Axes, starts: Array, question: Array, correct: Array, terms: Array, means: Array, covariances: Array,
    scores: Array, belief: Array, sums: Array, work: Array, logits: Array, variances: Array,
) -> None:  # fmt: skip
    """Fit every student, then give each row's logit and its variance with the row's own answer taken back out."""
    for student in range(len(starts) - 1):
        first, last = starts[student], starts[student + 1]
        mean, covariance = means[student], covariances[student]
        rate, heading = 1.0, 0.0
        for _ in range(20):
            rest = (mean, covariance, scores, belief, sums, work)
            if _student_step(axes, first, last, question, correct, terms, *rest, rate) < 0.03:
                break
            # With guessing, full steps can swing back and forth for ever.
            rate, heading = rate / 2 if work[-1, 0] * heading < -0.02 else rate, work[-1, 0]
        _pack(axes, mean, covariance, belief)
        for row in range(first, last):
            logit, variance = _moments(axes, terms, np.uint32(question[row]), belief)
            if correct[row] >= 0:
                variance /= max(1.0 - variance * scores[row - first, 1], 0.1)
                logit -= variance * scores[row - first, 0]
            logits[row], variances[row] = logit, variance + terms[question[row], -2]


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
