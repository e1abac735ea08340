"""Finding each student's likeliest copies within a budget of steps, and weighing the evidence for them.

A token is a question with an outcome: always right, always wrong, or a class of mixed results.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.compiled import Array, kernel
from pipeline.data.cells import Cells

RIGHT, WRONG, OUTCOMES = 0, 1, 16
# In nats. A copy seldom contradicts its original, but often lacks some attempts at a question.
CLASH_COST, _PARTIAL_COST = 5.0, 0.7
_MOST_HITS = 255
_MOST_CANDIDATES = 256
# How far a result moves the ability of a student whose results come in streaks.
_STREAK_STEP = 1.0


class Index(NamedTuple):
    """Each cell's `token`. Token `t` is held by the students `holders[edges[t]:edges[t + 1]]`."""

    token: Array
    edges: Array
    holders: Array


class Matches(NamedTuple):
    """Students x a few: the best matches, the evidence in nats from their agreement, and their contradictions."""

    other: Array
    evidence: Array
    clashes: Array


@kernel
def tokenise(cells: Cells, token: Array, counts: Array, digests: Array) -> None:
    """Also count each token, and give each student a digest that exact copies share."""
    starts, question, right, wrong = cells
    for student in range(len(digests)):
        for cell in range(starts[student], starts[student + 1]):
            mixed = 2 + (right[cell] + 5 * wrong[cell]) % (OUTCOMES - 2)
            token[cell] = question[cell] * OUTCOMES + (RIGHT if not wrong[cell] else mixed if right[cell] else WRONG)
            counts[token[cell] + 1] += 1
            spread = (token[cell] + 1) * 0x2545F4914F6CDD1D
            digests[student] += (spread ^ (spread >> 29)) * spread


@kernel
def fill_holders(starts: Array, token: Array, free: Array, holders: Array) -> None:
    for student in range(len(starts) - 1):
        for cell in range(starts[student], starts[student + 1]):
            holders[free[token[cell]]] = student
            free[token[cell]] += 1


@kernel
def search(cells: Cells, index: Index, students: Array, budgets: Array, twins: Array, found: Matches) -> None:
    """Fill `found` for `students`. `twins` names a student with the same digest, or is -1."""
    starts, question = cells.starts, cells.question
    hits, met = np.zeros(len(budgets), np.uint8), np.empty(len(budgets) + 1, np.int32)
    own = np.full(len(index.edges) // OUTCOMES, -1, np.int32)
    theirs = np.full(len(own), -1, np.int32)
    candidates = np.empty(_MOST_CANDIDATES + 1, np.int32)
    for student in students:
        first, end, steps = starts[student], starts[student + 1], budgets[student]
        n_met = _walk_rarest(index, first, end, steps, hits, met)
        hits[student] = 0
        if twins[student] >= 0:
            hits[twins[student]] = 0
        count = _most_hit(hits, met[:n_met], candidates[1:])
        candidates[0] = twins[student]
        for cell in range(first, end):
            own[question[cell]] = cell
        for other in candidates[: count + 1]:
            if other >= 0 and steps > 0 and starts[other + 1] - starts[other] <= 4 * budgets[student]:
                taken, clashes = _clashes(cells, own, first, end, other)
                steps -= 2 * taken + 30
                if clashes >= 0:
                    steps -= 8 * (end - first)
                    _keep(found, student, other, _evidence(cells, index, student, other, theirs), clashes)
        for cell in range(first, end):
            own[question[cell]] = -1


@kernel
def _walk_rarest(index: Index, first: int, end: int, steps: int, hits: Array, met: Array) -> int:
    """Count, for other students, how many of these cells' rarest tokens they hold. List them in `met`."""
    token, edges, holders = index
    n_met, shortest, longest = 0, 1, 2
    while shortest < steps and shortest < len(hits):
        for cell in range(first, end):
            low, high = edges[token[cell]], edges[token[cell] + 1]
            if shortest < high - low <= min(longest, steps):
                steps -= high - low
                for holder in holders[low:high]:
                    other = np.uint32(holder)
                    met[n_met] = holder
                    n_met += hits[other] == 0
                    hits[other] += hits[other] < _MOST_HITS
        shortest, longest = longest, 2 * longest
    return int(n_met)


@kernel
def _most_hit(hits: Array, met: Array, best: Array) -> int:
    """Put those with at least half the most hits in `best`, by a counting sort, and clear `hits`."""
    places, most = np.zeros(_MOST_HITS + 1, np.int64), 1
    for other in met:
        most = max(most, hits[other])
    for other in met:
        if 2 * hits[other] >= most:
            places[hits[other]] += 1
    count = 0
    for level in range(most, 0, -1):
        places[level], count = count, count + places[level]
    for other in met:
        level, hits[other] = hits[other], 0
        if 2 * level >= most and places[level] < len(best):
            best[places[level]] = other
            places[level] += 1
    return min(count, len(best))


@kernel
def _clashes(cells: Cells, own: Array, first: int, end: int, other: int) -> tuple[int, int]:
    """The cells looked at, and on how many neither student's attempts hold the other's. -1 if it is no copy."""
    starts, question, right, wrong = cells
    shared = clashes = rights = wrongs = 0
    for cell in range(starts[other], starts[other + 1]):
        mine = own[question[cell]]
        if mine >= 0:
            shared, rights, wrongs = shared + 1, rights + (right[cell] > 0), wrongs + (wrong[cell] > 0)
            clashes += np.sign(right[mine] - right[cell]) * np.sign(wrong[mine] - wrong[cell]) < 0
            if clashes > 3 + shared // 12:
                return cell - starts[other], -1
    return starts[other + 1] - starts[other], clashes if min(rights, wrongs) > clashes + 1 else -1


@kernel
def _evidence(cells: Cells, index: Index, student: int, other: int, theirs: Array) -> float:
    """How unlikely it is, in nats, that a student of the same ability would agree where `other` does."""
    starts, question, right, wrong = cells
    token, edges, _ = index
    for cell in range(starts[other], starts[other + 1]):
        theirs[question[cell]] = cell
    odds, results = np.empty(starts[student + 1] - starts[student]), np.empty(starts[student + 1] - starts[student])
    count, repeated = 0, 0.0
    for cell in range(starts[student], starts[student + 1]):
        twin, base = theirs[question[cell]], question[cell] * OUTCOMES
        if twin < 0:
            continue
        outcome = token[cell] - base
        if outcome <= WRONG and token[twin] == token[cell]:
            rights, wrongs = edges[base + 1] - edges[base], edges[base + 2] - edges[base + 1]
            odds[count] = (rights + (outcome == WRONG)) / (wrongs + (outcome == RIGHT))
            results[count] = outcome == RIGHT
            count += 1
        elif right[cell] == right[twin] and wrong[cell] == wrong[twin]:
            alike = edges[token[cell] + 1] - edges[token[cell]]
            repeated += 0.5 * math.log((edges[base + OUTCOMES] - edges[base + 2]) / alike)
        elif max(outcome, token[twin] - base) > WRONG:
            repeated -= _PARTIAL_COST
    for cell in range(starts[other], starts[other + 1]):
        theirs[question[cell]] = -1
    return repeated + _surprise(odds[:count], results[:count])


@kernel
def _surprise(odds: Array, results: Array) -> float:
    """The results' log loss under the best of three: a fitted Rasch ability, one that follows streaks, and runs."""
    ability = 0.0
    for _ in range(5):
        slope, curvature, scale = 0.0, 0.1, math.exp(ability)
        for at in range(len(odds)):
            p = odds[at] * scale / (1 + odds[at] * scale)
            slope, curvature = slope + results[at] - p, curvature + p * (1 - p)
        ability += min(max(slope / curvature, -2.0), 2.0)
    steady, streaky, moving = 0.0, 0.0, ability
    for at in range(len(odds)):
        p, q = 1 / (1 + math.exp(-ability) / odds[at]), 1 / (1 + math.exp(-moving) / odds[at])
        steady -= math.log(p if results[at] else 1 - p)
        streaky -= math.log(q if results[at] else 1 - q)
        moving += _STREAK_STEP * (results[at] - q)
    switches = np.count_nonzero(results[1:] != results[:-1])
    rate = (switches + 0.5) / (len(odds) + 1)
    return min(steady, streaky, -switches * math.log(rate) - (len(odds) - switches) * math.log1p(-rate))


@kernel
def _keep(found: Matches, student: int, other: int, evidence: float, clashes: int) -> None:
    worst, least = 0, math.inf
    for slot in range(found.other.shape[1]):
        net = found.evidence[student, slot] - CLASH_COST * found.clashes[student, slot]
        if net < least:
            worst, least = slot, net
    if evidence - CLASH_COST * clashes > least:
        found.other[student, worst] = other
        found.evidence[student, worst], found.clashes[student, worst] = evidence, clashes
