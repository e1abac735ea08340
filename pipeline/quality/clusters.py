"""Correlation clustering that keeps only what many independent searches agree on."""

import numpy as np
from numpy.random import Generator

from pipeline.compiled import Array, kernel

NEVER = -1e3
"""The weight of two nodes that cannot share a group."""

_SEARCHES = 60
_SAMPLING = np.linspace(1.0, 0.5, 40)
_SETTLING = np.concatenate([np.linspace(0.2, 0.02, 20), np.zeros(4)])
# The share of searches in which two nodes must be together, for that to count in favour of grouping them.
_AGREEMENT = 0.6
_SMALLEST = 4


def cluster(weights: Array, rng: Generator) -> tuple[Array, Array]:
    """Each node's group or -1, and its support: how often the searches put it with the group's other members.

    `weights` is symmetric with a zero diagonal, and holds the log likelihood ratio that two nodes belong together.
    """
    together = np.zeros_like(weights)
    for _ in range(_SEARCHES):
        labels = _search(weights, _SAMPLING, rng)
        together += labels[:, None] == labels
    np.fill_diagonal(together, 0)
    together /= _SEARCHES
    agreed = np.where(weights == NEVER, NEVER, together - _AGREEMENT) * (1 - np.eye(len(weights)))
    labels = _search(agreed, _SETTLING, rng)
    sizes = np.bincount(labels)[labels]
    support = (together * (labels[:, None] == labels)).sum(axis=1) / np.maximum(sizes - 1, 1)
    return np.where(sizes >= _SMALLEST, labels, -1), support


def _search(weights: Array, temperatures: Array, rng: Generator) -> Array:
    labels = np.arange(len(weights))
    _anneal(weights, labels, weights.copy(), temperatures, rng.random((len(temperatures), len(weights))))
    return labels


@kernel
def _anneal(weights: Array, labels: Array, pulls: Array, temperatures: Array, uniforms: Array) -> None:
    """Gibbs sampling from singletons. `pulls[group, node]` is kept as the group's total weight with the node."""
    size = len(labels)
    members, groups, odds = np.ones(size, np.int64), np.empty(size, np.int64), np.empty(size)
    for sweep in range(len(temperatures)):
        for node in range(size):
            old = labels[node]
            members[old] -= 1
            count, top = 0, 0.0
            for group in range(size):
                groups[count] = group
                count += members[group] > 0
            groups[count] = old if members[old] == 0 else members.argmin()
            for at in range(count):
                odds[at] = pulls[groups[at], node]
                top = max(top, odds[at])
            odds[count] = 0
            total = 0.0
            for at in range(count + 1):
                total += np.exp(np.float32(max((odds[at] - top) / (temperatures[sweep] + 1e-3), -50.0)))
                odds[at] = total
            at = 0
            while at < count and odds[at] <= uniforms[sweep, node] * total:
                at += 1
            new = groups[at]
            labels[node] = new
            members[new] += 1
            if new != old:
                for other in range(size):
                    pulls[old, other] -= weights[node, other]
                    pulls[new, other] += weights[node, other]
