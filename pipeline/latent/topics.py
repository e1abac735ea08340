"""Directions in which students differ beyond general ability: by subject, and by questions that are set together."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from pipeline.compiled import Array

# Similarity is measured against this many questions at most, so memory is linear in the size of the bank.
_LANDMARKS = 1500


def topic_directions(attempts: csr_array, subjects: csr_array, count: int) -> Array:
    """Up to `count` columns of loadings, a row for each question. No answer's result is used.

    `attempts` is a student x question matrix of ones, and `subjects` a question x subject one.
    """
    answers = attempts.sum(axis=0)
    weights = (answers + 5) / (answers + 5).sum()
    landmarks = np.arange(len(answers))
    if len(landmarks) > _LANDMARKS:
        landmarks = np.random.default_rng(0).choice(landmarks, _LANDMARKS, replace=False, p=weights)
    by_subject = _components(_shared_subjects(subjects, landmarks), landmarks, weights, count // 2)
    together = _components(_shared_students(attempts, landmarks), landmarks, weights, count - by_subject.shape[1])
    return np.hstack([by_subject, together])


def _shared_students(attempts: csr_array, landmarks: Array) -> Array:
    """Squared Jaccard similarity of who answered, which is near 1 within a quiz."""
    both, answers = (attempts.T @ attempts[:, landmarks]).toarray(), attempts.sum(axis=0)
    return np.asarray((both / np.maximum(answers[:, None] + answers[landmarks] - both, 1)) ** 2)


def _shared_subjects(subjects: csr_array, landmarks: Array) -> Array:
    """Cosine similarity of subject lists, in which rare subjects count for more."""
    rarity = np.log(subjects.shape[0] / np.maximum(subjects.sum(axis=0), 1))
    weighted = csr_array(subjects * np.sqrt(rarity))
    length = np.sqrt(subjects @ rarity) + 1e-9
    return np.asarray((weighted @ weighted[landmarks].T).toarray() / length[:, None] / length[landmarks])


def _components(similarity: Array, landmarks: Array, weights: Array, count: int) -> Array:
    """Kernel principal components. They are centred, which leaves what all questions share to general ability."""
    if count == 0:
        return np.empty((len(similarity), 0))
    share = weights[landmarks] / weights[landmarks].sum()
    similarity -= (similarity @ share)[:, None]
    similarity -= share @ similarity[landmarks]
    root, size = np.sqrt(share), len(landmarks)
    values, vectors = eigh(
        similarity[landmarks] * root * root[:, None], subset_by_index=(max(size - count, 0), size - 1)
    )
    kept = values > 1e-4
    return np.asarray(similarity @ (vectors[:, kept] * root[:, None] / np.sqrt(values[kept])))
