"""K-fold target encodings in one pass: tally every block at once, then take each row's own block away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array, kernel
from pipeline.featurize.index import Index
from pipeline.latent.runs import batches

# Keys that hold the student are tallied a few students at a time, so that their tables stay in the processor's cache.
_STUDENT_CHUNK = 65_536


@dataclass(frozen=True)
class Target:
    """A label in `range(n_classes)`, or -1. The shares of classes from `first`, which is 0 or 1, are encoded."""

    labels: Array
    n_classes: int
    first: int


class FoldEncoder:
    """`blocks` is -1 for rows that are not tallied. The `wanted` rows are each encoded from all the other blocks."""

    def __init__(
        self, student: Array, blocks: Array, wanted: Array, targets: Sequence[Target], smoothing: float
    ) -> None:
        self.blocks, self.wanted, self.targets, self.smoothing = blocks, wanted, targets, smoothing
        self.n_blocks, self.n_wanted = int(blocks.max()) + 1, int(np.count_nonzero(wanted))
        self.batches = batches(student, _STUDENT_CHUNK)
        everyone = np.zeros(len(blocks), np.int32)
        overall = [self._tally(everyone, 1, target, slice(None))[0] for target in targets]
        self.others = [counts[-1] - counts[:-1] for counts in overall]

    def encode(self, columns: Sequence[Array], by_student: bool, priors: Sequence[Array], scale: Array) -> list[Array]:
        """For each target, a row for each encoded class and a last one for the count times its block's `scale`.

        With an empty `scale`, that last row is left unset.
        """
        results = [
            np.empty((target.n_classes - target.first + 1, self.n_wanted), np.float32) for target in self.targets
        ]
        done = 0
        for rows in self.batches if by_student else [slice(None)]:
            index, codes = Index.build([column[rows] for column in columns])
            for target, prior, result in zip(self.targets, priors, results, strict=True):
                counts = self._tally(codes, len(index), target, rows)
                encoded, blocks = tuple(range(target.first, target.n_classes)), self.blocks[rows]
                table = (counts, prior.astype(np.float32), np.float32(self.smoothing), scale)
                reached = _emit(encoded, target.first, codes, blocks, self.wanted[rows], *table, result, done)
            done = reached
        return results

    def _tally(self, codes: Array, n_codes: int, target: Target, rows: slice) -> Array:
        counts = np.zeros((n_codes, self.n_blocks + 1, target.n_classes), np.int32)
        _tally(codes, self.blocks[rows], target.labels[rows], counts)
        return counts


@kernel
def _tally(codes: Array, blocks: Array, labels: Array, counts: Array) -> None:
    total = np.uint32(counts.shape[1] - 1)
    for row in range(len(codes)):
        if blocks[row] >= 0 and labels[row] >= 0:
            code, label = np.uint32(codes[row]), np.uint8(labels[row])
            counts[code, np.uint8(blocks[row]), label] += 1
            counts[code, total, label] += 1


@kernel
def _emit(
    encoded: tuple[int, ...], skipped: int, codes: Array, blocks: Array, wanted: Array, counts: Array, prior: Array,
    smoothing: np.float32, scale: Array, out: Array, done: int,
) -> int:  # fmt: skip
    """`encoded` lists the classes to encode. Its length is part of its type, so the loops over it are unrolled."""
    total, place = np.uint32(counts.shape[1] - 1), np.uint64(done)
    for row in range(len(codes)):
        if wanted[row]:
            code, block = np.uint32(codes[row]), np.uint8(blocks[row])
            count = skipped * (counts[code, total, 0] - counts[code, block, 0])
            for label in encoded:
                count += counts[code, total, np.uint8(label)] - counts[code, block, np.uint8(label)]
            weight = np.float32(1) / (np.float32(count) + smoothing)
            for column in range(len(encoded)):
                kind = np.uint8(encoded[column])
                hits = counts[code, total, kind] - counts[code, block, kind]
                out[column, place] = (np.float32(hits) + smoothing * prior[block, kind]) * weight
            if len(scale):
                out[len(encoded), place] = count * scale[block]
            place += np.uint64(1)
    return int(np.int64(place))
