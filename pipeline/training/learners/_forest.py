"""Scoring a booster's small trees many rows at a time, which is several times quicker than walking each row down.

Leaves are numbered from the left, and each is a bit. A split that sends a row right clears the bits of the leaves on
its left, and the row's leaf is the lowest bit that remains. With no branches, the loop over rows vectorises.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array, in_threads, kernel

_MOST_LEAVES, BLOCK, _ROWS_A_THREAD = 32, 512, 16_384
# The bits of LightGBM's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# The first 32 powers of two leave different remainders on division by this.
_MODULUS = 37


@dataclass(frozen=True)
class Forest:
    """Tree `t` has the splits `starts[t]:starts[t + 1]`. `values[t]` has each leaf at its bit's remainder."""

    starts: Array
    feature: Array
    threshold: Array
    nan_left: Array
    survivors: Array
    values: Array

    @classmethod
    def from_lightgbm(cls, text: str) -> "Forest | None":
        """From its text format. None if that holds more than plain numeric trees of up to 32 leaves."""
        fields: dict[str, list[list[str]]] = {}
        for name, values in re.findall(r"(?m)^(\w+)=(.*)$", text):
            fields.setdefault(name, []).append(values.split())

        def joined(name: str, dtype: type) -> Array:
            return np.array([value for tree in fields[name] for value in tree], dtype)

        if "end of trees" not in text or "leaf_value" not in fields or joined("is_linear", int).any():
            return None
        kind, sizes = joined("decision_type", int), joined("num_leaves", int)
        if sizes.max() > _MOST_LEAVES or (kind & (_CATEGORICAL | _ZERO_IS_MISSING)).any():
            return None
        exact = joined("threshold", float)
        threshold = np.clip(exact, -3e38, 3e38).astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
        nan_left = np.where(kind & _NAN_IS_MISSING, kind & _DEFAULT_LEFT, exact >= 0)
        children, feature = (joined("left_child", int), joined("right_child", int)), joined("split_feature", int)
        return cls._of(sizes, feature, threshold, nan_left, children, joined("leaf_value", float))

    @classmethod
    def from_xgboost(cls, text: bytes) -> "Forest | None":
        """From its JSON format, on the same terms. There a tree's splits and leaves are numbered together."""
        booster = json.loads(text)["learner"]["gradient_booster"]
        trees = booster["model"]["trees"] if booster["name"] == "gbtree" else []
        nodes = np.array([len(tree["left_children"]) for tree in trees])
        if (
            not trees
            or nodes.max() >= 2 * _MOST_LEAVES
            or any(tree["tree_param"]["num_deleted"] != "0" for tree in trees)
        ):
            return None

        def joined(name: str) -> Array:
            return np.concatenate([tree[name] for tree in trees])

        splits, first = joined("left_children") >= 0, np.repeat(np.cumsum(nodes) - nodes, nodes)
        before: Array = np.cumsum(splits) - splits
        split_number = before - before[first]
        number = np.where(splits, split_number, ~(np.arange(len(splits)) - first - split_number))
        left, right = (number[(joined(f"{side}_children") + first)[splits]] for side in ("left", "right"))
        condition = joined("split_conditions").astype(np.float32)
        threshold = np.nextafter(condition[splits], np.float32(-np.inf))  # It goes left only if strictly below.
        tests = joined("split_indices")[splits], threshold, joined("default_left")[splits]
        return cls._of((nodes + 1) // 2, *tests, (left, right), condition[~splits].astype(float))

    @classmethod
    def _of(
        cls,
        sizes: Array,
        feature: Array,
        threshold: Array,
        nan_left: Array,
        children: tuple[Array, Array],
        leaves: Array,
    ) -> "Forest":
        starts, values = np.append(0, np.cumsum(sizes - 1)), np.zeros((len(sizes), _MODULUS))
        survivors = np.empty(len(feature), np.uint32)
        _number_leaves(starts, *children, leaves, survivors, values)
        return cls(starts, feature, threshold, nan_left.astype(bool), survivors, values)

    def predict(self, x: Array) -> Array:
        return summed_over(_score, x, *vars(self).values())


def summed_over(score: Callable[..., None], x: Array, *trees: Array) -> Array:
    """Each row's total, from a kernel that scores a span of the rows."""
    total, columns = np.zeros(len(x)), np.ascontiguousarray(x.T, np.float32)
    spans = [(first, min(first + _ROWS_A_THREAD, len(x))) for first in range(0, len(x), _ROWS_A_THREAD)]
    in_threads(lambda span: score(*span, columns, *trees, total), spans)
    return total


@kernel
def _number_leaves(
    starts: Array, left: Array, right: Array, leaf_values: Array, survivors: Array, values: Array
) -> None:
    """A child is a later split's number, or the complement of a leaf's."""
    leaves, first = np.zeros(_MOST_LEAVES, np.int64), np.zeros(_MOST_LEAVES, np.int64)
    for tree in range(len(starts) - 1):
        at, count = starts[tree], starts[tree + 1] - starts[tree]
        for split in range(count - 1, -1, -1):
            low, high = left[at + split], right[at + split]
            leaves[split] = (1 if low < 0 else leaves[low]) + (1 if high < 0 else leaves[high])
        values[tree, 1] = leaf_values[at + tree]
        for split in range(count):
            on_left = 1 if left[at + split] < 0 else leaves[left[at + split]]
            survivors[at + split] = ~(((1 << on_left) - 1) << first[split])
            for child, bit in ((left[at + split], first[split]), (right[at + split], first[split] + on_left)):
                if child < 0:
                    values[tree, (1 << bit) % _MODULUS] = leaf_values[at + tree + ~child]
                else:
                    first[child] = bit


@kernel
def _score(
    first: int, last: int, columns: Array, starts: Array, feature: Array, threshold: Array, nan_left: Array,
    survivors: Array, values: Array, total: Array,
) -> None:  # fmt: skip
    everything = np.uint32(0xFFFFFFFF)
    bits = np.empty(BLOCK, np.uint32)
    for low in range(first, last, BLOCK):
        size = min(BLOCK, last - low)
        for tree in range(len(starts) - 1):
            bits[:size] = everything
            for split in range(starts[tree], starts[tree + 1]):
                x, cut, mask = columns[feature[split], low : low + size], threshold[split], survivors[split]
                if nan_left[split]:
                    for row in range(size):
                        bits[row] &= mask if x[row] > cut else everything
                else:
                    for row in range(size):
                        bits[row] &= everything if x[row] <= cut else mask
            for row in range(size):
                lowest = np.uint32(bits[row] & np.uint32(~bits[row] + np.uint32(1)))
                bits[row] = lowest % np.uint32(_MODULUS)
            leaves, totals = values[tree], total[low : low + size]
            for row in range(size):
                totals[row] += leaves[bits[row]]
