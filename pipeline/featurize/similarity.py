"""Sparse nearest neighbours, among questions or among students. Work for each query is bounded, so time is linear."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from pipeline.compiled import Array, in_threads, kernel
from pipeline.data.catalog import Catalog
from pipeline.featurize.view import MISSING, View, at

_QUERIES_A_CALL, _KINSHIP_PARTS = 512, 16
_LEAST_WINDOW = 200
# Three weightings that favour the closest neighbours ever more; the agreement in results, and its size; and kinship.
WEIGHTINGS = ("loosely", "closely", "tightly", "agreement", "agreement_size", "kin")


@dataclass(frozen=True)
class Neighbours:
    """Queries x k. `cosine` compares who attempted what; `agreement` is the shrunk correlation of residuals there."""

    found: Array
    cosine: Array
    agreement: Array

    def weights(self) -> Array:
        """Queries x k x all `WEIGHTINGS` but the last."""
        close = self._closeness()
        return np.stack([self.cosine**2, close, close * close**2, self.agreement, np.abs(self.agreement)], axis=2)

    def kinship(self) -> Array:
        """How far each query shares its closest neighbours with each neighbour, where queries are the candidates."""
        profile, own = self._closeness(), np.zeros_like(self.cosine)
        scale, step = 1 / np.sqrt(1 + (profile**2).sum(axis=1)), len(own) // _KINSHIP_PARTS + 1

        def fill(first: int) -> None:
            dense = np.zeros(len(own) + 1, np.float32)
            _shared(first, min(first + step, len(own)), self.found, profile, scale, dense, own)

        in_threads(fill, range(0, len(own), step))
        return np.asarray(own / (own.max(axis=1, keepdims=True) + 1e-6))

    def _closeness(self) -> Array:
        """The fourth power of each cosine, relative to the query's best."""
        return np.asarray(np.square(np.square(self.cosine / (self.cosine.max(axis=1, keepdims=True) + 1e-6))))


@dataclass(frozen=True)
class SimilarQuestions:
    """Each question's neighbours, or -1, and their weights under each of `WEIGHTINGS`.

    Questions are known here by their `place`, which is -1 for those with too few answers to compare.
    """

    found: Array
    weights: Array
    place: Array

    @classmethod
    def fit(cls, view: View, catalog: Catalog, neighbours: int, budget: int, fewest: int = 1) -> "SimilarQuestions":
        by_student = residual_matrix(view, view.student, (catalog.size("student"), catalog.size("question")))
        enough = np.bincount(by_student.indices, minlength=by_student.shape[1]) >= fewest
        by_student = by_student[:, enough]
        by_question = parts_of(by_student.T.tocsr())
        sizes = np.diff(by_question["starts"])
        near = nearest(by_question, np.arange(len(sizes)), parts_of(by_student), sizes, neighbours, budget)
        kin = near.kinship() ** 2
        return cls(
            near.found, np.dstack([near.weights(), kin * kin**2]), np.where(enough, np.cumsum(enough) - 1, MISSING)
        )

    def sums(
        self, view: View, rows: Array, protocol: str, weightings: Sequence[str], **values: Array
    ) -> dict[str, dict[str, Array]]:
        """For the `rows`, sums of `values` over the student's answers to neighbours, as far as the protocol allows.

        The result is by weighting and then by the name of the values, each of which is a column or a matrix.
        """
        table, kinds = (
            np.column_stack(list(values.values())).astype(np.float32),
            list(map(WEIGHTINGS.index, weightings)),
        )
        moment = view.moment if protocol == "forecast" else np.full_like(view.moment, -1)
        scratch = np.empty((len(self.found), table.shape[1]), np.float32)
        sums = np.zeros((len(rows), len(kinds), table.shape[1]), np.float32)
        neighbours = (self.found, self.weights, np.array(kinds))
        place = at(self.place, view.question, MISSING)
        question = np.where(place == MISSING, len(self.found), place).astype(np.int32)
        over_similar_questions(view.student, moment, question, table, rows, *neighbours, scratch, sums)
        ends = np.cumsum([math.prod(each.shape[1:]) for each in values.values()])
        return {
            weighting: {
                name: part if each.ndim == 2 else part[:, 0]
                for (name, each), part in zip(values.items(), np.hsplit(sums[:, kind], ends[:-1]), strict=True)
            }
            for kind, weighting in enumerate(weightings)
        }


@kernel
def _shared(first: int, last: int, found: Array, profile: Array, scale: Array, dense: Array, out: Array) -> None:
    """The cosine between two queries' profiles, in which each counts itself as 1. `dense` is scratch, at zero."""
    for query in range(first, last):
        dense[query + 1] = 1
        for rank in range(found.shape[1]):
            dense[found[query, rank] + 1] = profile[query, rank]
        for rank in range(found.shape[1]):
            other = found[query, rank]
            if other >= 0:
                total = dense[other + 1]
                for second in range(found.shape[1]):
                    total += dense[np.uint32(found[other, second] + 1)] * profile[other, second]
                out[query, rank] = total * scale[other]
        dense[query + 1] = 0
        for rank in range(found.shape[1]):
            dense[found[query, rank] + 1] = 0


def residual_matrix(view: View, owner: Array, shape: tuple[int, int]) -> csr_array:
    """Owner x question, holding each pair's standardised residual. Repeat attempts are pooled."""
    inside = np.flatnonzero(view.seen & (view.question < shape[1]))
    pairs = view.residuals()[inside].astype(np.float32).view(np.complex64)[:, 0]
    pooled = csr_array((pairs, (owner[inside], view.question[inside])), shape=shape)
    return csr_array((pooled.data.real / np.sqrt(pooled.data.imag + 0.05), pooled.indices, pooled.indptr), shape=shape)


def parts_of(matrix: csr_array) -> dict[str, Array]:
    return {
        "starts": matrix.indptr.astype(np.int64),
        "members": matrix.indices.astype(np.int32),
        "values": matrix.data.astype(np.float32),
    }


def nearest(
    queries: dict[str, Array], ids: Array, links: dict[str, Array], sizes: Array, k: int, budget: int
) -> Neighbours:
    """For each row of `queries`, the `k` candidates that share most of its members, other than its own id.

    `links` lists each member's candidates, and `sizes` counts each candidate's members.
    """
    result = Neighbours(
        np.full((len(ids), k), -1, np.int32), np.zeros((len(ids), k), np.float32), np.zeros((len(ids), k), np.float32)
    )
    roots = 1 / np.sqrt(np.maximum(sizes, 1))

    def search(first: int) -> None:
        span = slice(first, first + _QUERIES_A_CALL)
        own = (
            queries["starts"][first : span.stop + 1],
            queries["members"],
            queries["values"],
            ids[span].astype(np.int64),
        )
        _search(
            *own,
            links["starts"],
            links["members"],
            links["values"],
            roots,
            budget,
            result.found[span],
            result.cosine[span],
            result.agreement[span],
        )

    in_threads(search, range(0, len(ids), _QUERIES_A_CALL))
    return result


@kernel
def _search(
    starts: Array, members: Array, values: Array, ids: Array, link_starts: Array, links: Array, link_values: Array,
    roots: Array, budget: int, found: Array, cosine: Array, agreement: Array,
) -> None:  # fmt: skip
    overlap, touched = np.zeros((len(roots), 2), np.float32), np.zeros(len(roots) + 1, np.int32)
    k, levels = found.shape[1], np.zeros(257, np.int64)
    for query in range(len(ids)):
        size, count = starts[query + 1] - starts[query], 0
        stride = size * _LEAST_WINDOW // budget + 1
        window = budget * stride // max(size, 1)
        for entry in range(starts[query], starts[query + 1], stride):
            first, last = link_starts[members[entry]], link_starts[members[entry] + 1]
            low, high = first, last
            while high - low > 1 and last - first > window:
                middle = (low + high) // 2
                low, high = (middle, high) if links[middle] <= ids[query] else (low, middle)
            low = max(first, min(low - window // 2, last - window))
            for link in range(low, min(low + window, last)):
                other = np.uint32(links[link])
                touched[count] = other
                count += overlap[other, 0] == 0
                overlap[other, 0] += 1
                overlap[other, 1] += values[entry] * link_values[link]
        # A histogram of the scores finds the cut for the best k, with no sort.
        scale, cut, room, kept = stride / math.sqrt(max(size, 1)), 256, k, 0
        levels[:] = 0
        for other in touched[:count]:
            levels[int(min(overlap[other, 0] * roots[other] * scale, 1.0) * 256)] += other != ids[query]
        while cut > 0 and levels[cut] <= room:
            room -= levels[cut]
            cut -= 1
        for other in touched[:count]:
            score = min(overlap[other, 0] * roots[other] * scale, 1.0)
            level = int(score * 256)
            if other != ids[query] and kept < k and (level > cut or (level == cut and room > 0)):
                room -= level == cut
                found[query, kept], cosine[query, kept] = other, score
                agreement[query, kept] = overlap[other, 1] / (overlap[other, 0] + 20)
                kept += 1
            overlap[other, 0] = overlap[other, 1] = 0


@kernel
def over_similar_questions(
    student: Array, moment: Array, question: Array, values: Array, wanted: Array, found: Array, weights: Array,
    kinds: Array, sums: Array, out: Array,
) -> None:  # fmt: skip
    """Sum the student's `values` on each wanted row's neighbouring questions, once for each of `kinds` of weight.

    A row sees the moments before its own or, where moments are negative, all of the student's rows. `sums` is scratch
    space, with a row for each question.
    """
    owner, added, width = np.full(len(found) + 1, -1), 0, values.shape[1]
    ranks, others = np.empty(found.shape[1] + 1, np.uint32), np.empty(found.shape[1] + 1, np.uint32)
    for place in range(len(wanted)):
        row = wanted[place]
        while added < len(student) and student[added] <= student[row]:
            if student[added] == student[row] and 0 <= moment[row] <= moment[added]:
                break
            met = question[added]
            if student[added] == student[row] and met < len(found):
                for column in range(width):
                    sums[met, column] = values[added, column] + (sums[met, column] if owner[met] == student[row] else 0)
                owner[met] = student[row]
            added += 1
        own, count = np.uint32(question[row]), 0
        for rank in range(found.shape[1] if own < len(found) else 0):
            ranks[count], others[count] = rank, found[own, rank]
            count += owner[found[own, rank]] == student[row]  # A missing neighbour, -1, reads the spare last entry.
        # Four columns at a time, so that their totals stay in registers. Past the end, the last is taken again.
        for kind in range(len(kinds) if count else 0):
            for first in range(0, width, 4):
                a, b = np.uint32(first), np.uint32(min(first + 1, width - 1))
                c, d = np.uint32(min(first + 2, width - 1)), np.uint32(min(first + 3, width - 1))
                at_a = at_b = at_c = at_d = np.float32(0)
                for each in range(count):
                    weight, other = weights[own, ranks[each], np.uint32(kinds[kind])], others[each]
                    at_a, at_b = at_a + weight * sums[other, a], at_b + weight * sums[other, b]
                    at_c, at_d = at_c + weight * sums[other, c], at_d + weight * sums[other, d]
                out[place, kind, a], out[place, kind, b] = at_a, at_b
                out[place, kind, c], out[place, kind, d] = at_c, at_d


@kernel
def over_similar_students(
    owner: Array,
    question: Array,
    found: Array,
    weights: Array,
    starts: Array,
    members: Array,
    values: Array,
    sums: Array,
    out: Array,
) -> None:
    """Sum the residuals of each row's neighbouring students on its question, and the weight behind each sum."""
    asked, first = np.full(len(sums), -1), 0
    while first < len(owner):
        last = first
        while last < len(owner) and owner[last] == owner[first]:
            asked[question[last]] = first
            sums[question[last]] = 0
            last += 1
        for rank in range(found.shape[1]):
            other = found[owner[first], rank]
            if other >= 0:
                for entry in range(starts[other], starts[other + 1]):
                    if asked[members[entry]] == first:
                        for kind in range(weights.shape[2]):
                            weight = weights[owner[first], rank, kind]
                            sums[members[entry], kind, 0] += weight * values[entry]
                            sums[members[entry], kind, 1] += weight
        for row in range(first, last):
            for kind in range(weights.shape[2]):
                out[row, kind, 0], out[row, kind, 1] = sums[question[row], kind, 0], sums[question[row], kind, 1]
        first = last
