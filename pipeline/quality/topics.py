"""Sets of related questions, within which misconceptions are sought."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.latent.subjects import lineage, listed, question_weights

_MOST_QUESTIONS = 300


def topics_of(catalog: Catalog, student: Array, question: Array) -> Array:
    """A code for each question: the parent of its deepest subject, unless that is a root. Large topics are divided."""
    topics = np.full(catalog.size("question"), -1)
    if len(catalog.parents):
        depth = lineage(catalog).sum(axis=1)
        # Of equally deep subjects, the commonest wins.
        preference = depth + question_weights(catalog).count_nonzero(axis=0) / (len(topics) + 1)
        subjects = csr_array(listed(catalog)[catalog.question_tags] * preference)
        deepest = subjects.argmax(axis=1)
        topics = np.where(depth[deepest] > 2, catalog.parents[deepest], deepest)
        topics[np.diff(subjects.indptr) == 0] = -1
    attempts = csr_array((np.ones(len(student)), (question, student)), shape=(len(topics), catalog.size("student")))
    answered = np.diff(attempts.indptr) > 0
    groups = [np.flatnonzero(answered & (topics == topic)) for topic in np.unique(topics)]
    for code, members in enumerate(part for group in groups for part in _divided(group, attempts)):
        topics[members] = code
    return topics


def _divided(members: Array, attempts: csr_array) -> list[Array]:
    """Halve by spectral bisection, which keeps together the questions that the same students met."""
    if len(members) <= _MOST_QUESTIONS:
        return [members]
    rows = attempts[members]
    scaled = rows * (rows.sum(axis=1) ** -0.5)[:, None] * np.maximum(rows.sum(axis=0), 1) ** -0.5
    side = svds(scaled, k=2, rng=0)[0][:, 0] if rows.shape[1] > 2 else members
    return [part for half in np.array_split(members[np.argsort(side)], 2) for part in _divided(half, attempts)]
