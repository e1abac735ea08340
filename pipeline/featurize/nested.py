"""One stage's columns, laid out so that a learner can be cross-validated on them.

Plain folds would flatter. A row's features are fitted on other rows' labels, so the rows that train would carry the
labels of the rows that are scored, and trees learn to read them.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.split import TUNE
from pipeline.featurize.blocks import Blocks, Pass
from pipeline.featurize.crossfit import Crossfit

FOLDS = 5


@dataclass(frozen=True)
class Folded:
    """Each judged row's `fold`, or -1 if it is left out, and one or more `versions` of its columns.

    With several, version `j` of a row in fold `k` saw no label of the folds `k` and `k + j + 1`, modulo their number.
    If `forward`, a fold's columns saw only later folds, so only those may train the learner that scores it.
    """

    fold: Array
    versions: list[pl.DataFrame]
    forward: bool = False

    def select(self, names: list[str]) -> "Folded":
        return replace(self, versions=[pl.DataFrame([each[name] for name in names]) for each in self.versions])

    def training(self, fold: int) -> tuple[Array, pl.DataFrame]:
        """The rows that may train the learner that scores `fold`, and columns for them that never saw its labels."""
        rows = np.flatnonzero(self.fold > fold if self.forward else (self.fold != fold) & (self.fold >= 0))
        version = (fold - self.fold[rows] - 1) % FOLDS % len(self.versions)
        return rows, pl.concat(self.versions)[version * len(self.fold) + rows]


def lay_out(crossfit: Crossfit, usual: pl.DataFrame | None, label_free: bool) -> Folded:
    """`usual` has the columns that a run gives the sampled rows. They serve if label-free or ordered."""
    blocks = crossfit.blocks
    if usual is None:
        return _nested(crossfit)
    versions = [usual.filter(_judged(blocks)[blocks.sampled])]
    if label_free:
        return Folded(_dealt(blocks), versions)
    # The tune rows saw all of train, so they come first.
    block = blocks.block[_judged(blocks)].astype(np.int64)
    return Folded(np.where(block < 0, 0, 1 + block * FOLDS // blocks.n_sampled), versions, forward=True)


def _judged(blocks: Blocks) -> Array:
    """The rows that judge a feature: those with features, other than the holdout."""
    return np.asarray(blocks.sampled & (blocks.train | (blocks.role == TUNE)))


def _nested(crossfit: Crossfit) -> Folded:
    """Compute the columns once for each pair of folds, with both hidden."""
    blocks, rows = crossfit.blocks, _judged(crossfit.blocks)
    fold, parts, places = _dealt(blocks), [], []
    for one, other in combinations(range(FOLDS), 2):
        chosen, wanted = np.flatnonzero((fold == one) | (fold == other)), np.zeros_like(rows)
        wanted[np.flatnonzero(rows)[chosen]] = True
        source = blocks.train & ~wanted
        if len(chosen):
            visible = blocks.train | (blocks.role == TUNE) if blocks.forecast else source
            parts.append(crossfit.run(Pass(f"folds{one}{other}", source, visible, wanted)))
            places.append((one + other - 2 * fold[chosen] - 1) % FOLDS * len(fold) + chosen)
    together = pl.concat(parts, how="vertical_relaxed")[np.argsort(np.concatenate(places))]
    return Folded(np.where(_made_new(crossfit)[rows], -1, fold), list(together.iter_slices(len(fold))))


def _made_new(crossfit: Crossfit) -> Array:
    """The rows whose question was hidden from the model's features on purpose. Any sight of it would seem a gain."""
    blocks, question = crossfit.blocks, crossfit.log["question"].to_numpy()
    hidden = np.zeros(len(question), bool)
    for one in map(blocks.training_pass, range(blocks.n_sampled)):
        withheld = np.unique(question[blocks.train & ~one.wanted & ~one.source])
        hidden[one.wanted] = np.isin(question[one.wanted], withheld)
    return hidden


def _dealt(blocks: Blocks) -> Array:
    """Rows with one draw, such as a student's under forecast, stay in one fold."""
    return np.asarray(np.unique(blocks.draw[_judged(blocks)], return_inverse=True)[1] % FOLDS)
