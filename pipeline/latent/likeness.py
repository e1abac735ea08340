"""Each question's most alike questions, by their vectors and subjects together.

Likeness is a product of two cosines, so it is a valid covariance. A large bank is halved along its main direction until
each cell is small, and a question is compared only with its own cell, so the work for each question is bounded.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from pipeline.compiled import Array

_CELL, _SAMPLE = 2_048, 512
# What two questions have in common when they share no wording, and when they share no subject.
_BASE_WORDING, _BASE_SUBJECTS = 0.1, 0.2


def unit(vectors: Array) -> Array:
    """Rows of length 1, or zeros where a row is missing."""
    filled = np.nan_to_num(np.asarray(vectors, np.float32), posinf=0, neginf=0)
    return np.asarray(filled / np.maximum(np.linalg.norm(filled, axis=1, keepdims=True), 1e-20))


def packed(vectors: Array) -> Array:
    """The same directions in a quarter of the space."""
    largest = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-20)
    return np.asarray(np.rint(vectors * (127 / largest)), np.int8)


@dataclass(frozen=True)
class Points:
    """Questions, each with a `packed` vector and a row of subject weights of length 1 or 0."""

    vectors: Array
    subjects: csr_array

    def __getitem__(self, rows: Array) -> "Points":
        return Points(self.vectors[rows], self.subjects[rows])

    def likeness(self, other: "Points") -> Array:
        wording = (unit(self.vectors) @ unit(other.vectors).T + _BASE_WORDING) / (1 + _BASE_WORDING)
        return np.asarray(wording * (self._topics() @ other._topics().T).toarray(), np.float32)

    def _topics(self) -> csr_array:
        has_subjects = np.diff(self.subjects.indptr) > 0
        base = np.where(has_subjects, _BASE_SUBJECTS / (1 + _BASE_SUBJECTS), 1)[:, None] ** 0.5
        return csr_array(hstack([csr_array(base), self.subjects / (1 + _BASE_SUBJECTS) ** 0.5]))


@dataclass(frozen=True)
class Cells:
    """A full binary tree in heap order. The last number in each row of `planes` is where its direction is cut."""

    planes: Array
    members: Array
    starts: Array

    @classmethod
    def of(cls, vectors: Array, members: Array) -> "Cells":
        """Divide the questions with the codes `members`."""
        groups, planes = [members], []
        while len(groups[-1]) > _CELL:
            halves = []
            for group in groups:
                direction = _main_direction(unit(vectors[group[:: len(group) // _SAMPLE]]))
                along = _along(vectors, group, direction)
                order, middle = np.argsort(along, kind="stable"), len(group) // 2
                planes.append(np.append(direction, along[order[middle - 1 : middle + 1]].mean()))
                halves += [group[order[:middle]], group[order[middle:]]]
            groups = halves
        table = np.array(planes, np.float32).reshape(-1, vectors.shape[1] + 1)
        return cls(table, np.concatenate(groups), np.cumsum([0, *map(len, groups)]))

    def find(self, vectors: Array) -> list[tuple[Array, Array]]:
        """For each cell that some of `vectors` fall in: their positions, and the cell's members."""
        groups = [np.arange(len(vectors))]
        for node, plane in enumerate(self.planes):
            above = _along(vectors, groups[node], plane[:-1]) > plane[-1]
            groups += [groups[node][~above], groups[node][above]]
        cells = zip(groups[len(self.planes) :], np.split(self.members, self.starts[1:-1]), strict=True)
        return [(rows, members) for rows, members in cells if len(rows) and len(members)]


def _main_direction(sample: Array) -> Array:
    centred = sample - sample.mean(axis=0)
    direction = centred[:1]
    for _ in range(8):
        direction = unit(direction @ centred.T @ centred)
    return np.asarray(direction[0])


def _along(vectors: Array, rows: Array, direction: Array) -> Array:
    return np.concatenate([unit(vectors[part]) @ direction for part in _parts(rows)])


def _parts(rows: Array) -> list[Array]:
    return np.array_split(rows, len(rows) // _CELL + 1)


@dataclass(frozen=True)
class Alike:
    """Questions x k neighbours, closest first.

    Attributes:
        found: The neighbours' codes, or -1.
        likeness: How alike each is to the question, up to 1.
        among: Questions x k x k: how alike the neighbours are to one another.
    """

    found: Array
    likeness: Array
    among: Array

    def __getitem__(self, rows: Array | slice) -> "Alike":
        return Alike(self.found[rows], self.likeness[rows], self.among[rows])


def find_alike(questions: Points, codes: Array, bank: Points, cells: Cells, k: int) -> Alike:
    """The `k` members of `cells` that are most like each question, other than itself. `bank` is in order of code."""
    size = len(codes)
    alike = Alike(np.full((size, k), -1, np.int32), np.zeros((size, k), np.float32), np.zeros((size, k, k), np.float16))
    for inside, members in cells.find(questions.vectors):
        for rows in _parts(inside):
            likeness = np.where(codes[rows, None] == members, -np.inf, questions[rows].likeness(bank[members]))
            best = np.argsort(-likeness, axis=1, kind="stable")[:, :k]
            likeness, width = np.take_along_axis(likeness, best, axis=1), best.shape[1]
            used, place = np.unique(members[best], return_inverse=True)
            alike.found[rows, :width] = np.where(likeness > 0, members[best], -1)
            alike.likeness[rows, :width] = np.maximum(likeness, 0)
            alike.among[rows, :width, :width] = bank[used].likeness(bank[used])[place[:, :, None], place[:, None]]
    return alike
