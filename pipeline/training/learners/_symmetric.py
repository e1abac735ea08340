"""Scoring CatBoost's symmetric trees without the library, which is slow to import and to call on a few rows.

All of a level's splits are the same test, so each level gives one bit of a row's leaf number.
"""

import json
from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array, kernel
from pipeline.training.learners._forest import BLOCK, summed_over


@dataclass(frozen=True)
class SymmetricForest:
    """Tree `t` has the levels `starts[t]:starts[t + 1]`, and its leaves begin at `values[first_leaf[t]]`."""

    starts: Array
    feature: Array
    border: Array
    nan_above: Array
    first_leaf: Array
    values: Array

    @classmethod
    def from_catboost(cls, text: bytes) -> "SymmetricForest | None":
        """From its JSON format. None if the trees are of another shape, or are scaled or shifted."""
        model = json.loads(text)
        if not (trees := model.get("oblivious_trees")) or model["scale_and_bias"] != [1, [0]]:
            return None
        levels = [tree["splits"] or [] for tree in trees]
        feature = np.array([split["float_feature_index"] for splits in levels for split in splits], np.int64)
        border = np.array([split["border"] for splits in levels for split in splits], np.float32)
        above = np.array([each["nan_value_treatment"] == "AsTrue" for each in model["features_info"]["float_features"]])
        depths, values = np.array(list(map(len, levels))), np.concatenate([tree["leaf_values"] for tree in trees])
        starts, first_leaf = (np.append(0, np.cumsum(sizes)) for sizes in (depths, 2**depths))
        return cls(starts, feature, border, above[feature], first_leaf, values.astype(float))

    def predict(self, x: Array) -> Array:
        return summed_over(_score, x, *vars(self).values())


@kernel
def _score(
    first: int, last: int, columns: Array, starts: Array, feature: Array, border: Array, nan_above: Array,
    first_leaf: Array, values: Array, total: Array,
) -> None:  # fmt: skip
    leaf, nothing = np.empty(BLOCK, np.uint32), np.uint32(0)
    for low in range(first, last, BLOCK):
        size = min(BLOCK, last - low)
        for tree in range(len(starts) - 1):
            leaf[:size] = first_leaf[tree]
            for level in range(starts[tree], starts[tree + 1]):
                x, cut = columns[feature[level], low : low + size], border[level]
                bit = np.uint32(1 << (level - starts[tree]))
                if nan_above[level]:
                    for row in range(size):
                        leaf[row] += nothing if x[row] <= cut else bit
                else:
                    for row in range(size):
                        leaf[row] += bit if x[row] > cut else nothing
            totals = total[low : low + size]
            for row in range(size):
                totals[row] += values[leaf[row]]
