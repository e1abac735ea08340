"""Correlation clustering: the partition whose groups hold the most weight, with any number of groups."""

import numpy as np
from numpy.random import Generator

from pipeline.compiled import Array, kernel

_TEMPERATURES = np.concatenate([np.linspace(0.65, 0.25, 100), np.zeros(4)])
# A member must be e times likelier in its group than in the next best place.
_LEAST_SUPPORT = 1.0


def cluster(weights: Array, rng: Generator) -> tuple[Array, Array]:
    """Each node's group or -1, and the weight that ties it to that group.

    `weights` is symmetric with a zero diagonal, and holds the log likelihood ratio that two nodes belong together.
    """
    size = len(weights)
    labels, pulls = np.arange(size), weights.copy()
    _anneal(weights, labels, pulls, _TEMPERATURES, rng.random((len(_TEMPERATURES), size)))
    own = pulls[labels, np.arange(size)]
    pulls[labels, np.arange(size)] = 0
    labels[own - pulls.max(axis=0) < _LEAST_SUPPORT] = -1
    while True:
        support = (weights * (labels[:, None] == labels)).sum(axis=1) * (labels >= 0)
        if not (weak := (labels >= 0) & (support < _LEAST_SUPPORT)).any():
            return labels, support
        labels[weak] = -1


@kernel
def _anneal(weights: Array, labels: Array, pulls: Array, temperatures: Array, uniforms: Array) -> None:
    """Gibbs sampling from singletons. `pulls[group, node]` is kept as the group's total weight with the node."""
    size = len(labels)
    members, groups, odds = np.ones(size, np.int64), np.empty(size, np.int64), np.empty(size)
    for sweep in range(len(temperatures)):
        for node in range(size):
            old = labels[node]
            members[old] -= 1
            count, spare, top = 0, old, 0.0
            for group in range(size):
                if members[group] > 0:
                    groups[count] = group
                    top = max(top, pulls[group, node])
                    count += 1
                elif members[spare] > 0:
                    spare = group
            groups[count] = spare
            total = 0.0
            for at in range(count + 1):
                total += np.exp(((pulls[groups[at], node] if at < count else 0.0) - top) / (temperatures[sweep] + 1e-3))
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
