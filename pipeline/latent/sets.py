"""Problem sets, found from the order of work: groups of questions that students go back and forth among.

They are the communities of the graph of consecutive questions, by the Louvain method (Blondel et al. 2008).
"""

import numpy as np
from scipy.sparse import csr_array

from pipeline.compiled import Array, kernel

_LEVELS, _SWEEPS = 4, 6


def find_sets(question: Array, previous: Array, n_questions: int, resolution: float) -> Array:
    """Each question's set, or -1 if it is linked to no other. `previous` is the question before each answer, or -1.

    A higher `resolution` gives smaller sets: few hold more than 1 / `resolution` of the steps between questions.
    """
    moved = (previous >= 0) & (previous != question)
    steps = csr_array((np.ones(moved.sum()), (question[moved], previous[moved])), shape=(n_questions, n_questions))
    links, sets = csr_array(steps + steps.T), np.arange(n_questions)
    linked = np.diff(links.indptr) > 0
    for _ in range(_LEVELS):
        joined, degree = np.arange(links.shape[0]), links.sum(axis=1)
        graph = links.indptr.astype(np.int64), links.indices.astype(np.int32), links.data
        _join(*graph, degree, degree.copy(), resolution / max(degree.sum(), 1), np.zeros(len(joined)), joined)
        joined = np.unique(joined, return_inverse=True)[1]
        members = csr_array((np.ones(len(joined)), (np.arange(len(joined)), joined)))
        links, sets = csr_array(members.T @ links @ members), joined[sets]
    return np.where(linked, sets, -1).astype(np.int32)


@kernel
def _join(
    starts: Array, others: Array, weights: Array, degree: Array, volume: Array, price: float, pull: Array, joined: Array
) -> None:
    """Move each node to the neighbouring community that raises modularity most. `pull` is scratch, at zero."""
    for _ in range(_SWEEPS):
        for node in range(len(joined)):
            best = joined[node]
            volume[best] -= degree[node]
            for at in range(starts[node], starts[node + 1]):
                pull[joined[others[at]]] += weights[at] * (others[at] != node)
            most = pull[best] - price * degree[node] * volume[best]
            for at in range(starts[node], starts[node + 1]):
                other = joined[others[at]]
                gain = pull[other] - price * degree[node] * volume[other]
                if gain > most:
                    best, most = other, gain
            for at in range(starts[node], starts[node + 1]):
                pull[joined[others[at]]] = 0
            joined[node] = best
            volume[best] += degree[node]
