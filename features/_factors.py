"""Truncated SVD for the two families that use it, by a randomised range finder (Halko et al. 2011).

scikit-learn has one, but importing it takes longer than these families do.
"""

import numpy as np
from scipy.sparse import csr_array

from pipeline.features import Array

_OVERSAMPLES, _POWER_STEPS = 6, 3


def right_factors(matrix: csr_array, components: int) -> Array:
    """The leading right singular vectors, as columns. Those past the matrix's rank are zero."""
    factors = np.zeros((matrix.shape[1], components), np.float32)
    if not matrix.count_nonzero():
        return factors
    matrix, width = matrix.astype(np.float32), min(components + _OVERSAMPLES, *matrix.shape)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[0], width), np.float32)
    for _ in range(_POWER_STEPS + 1):
        basis = np.linalg.qr(matrix @ (matrix.T @ basis))[0]
    projected = matrix.T @ basis
    squares, turns = np.linalg.eigh(basis.T.astype(np.float64) @ (matrix @ projected))
    squares, turns = squares[::-1][:components], turns[:, ::-1][:, :components]
    rank = np.count_nonzero(squares > 1e-6 * squares[0])
    factors[:, :rank] = projected @ (turns[:, :rank] / np.sqrt(squares[:rank])).astype(np.float32)
    return factors
