"""Truncated SVD for the two families that use it."""

import numpy as np
from scipy.sparse import csr_array

from pipeline.features import Array


def right_factors(matrix: csr_array, components: int) -> Array:
    """The leading right singular vectors, as columns. Those past the matrix's rank are zero."""
    from sklearn.utils.extmath import randomized_svd

    factors = np.zeros((matrix.shape[1], components), np.float32)
    if matrix.count_nonzero():
        _, sizes, vectors = randomized_svd(
            matrix.astype(np.float32), components, n_iter=3, n_oversamples=6, random_state=0
        )
        factors[:, : len(sizes)] = vectors.T * (sizes > 1e-4 * sizes[0])
    return factors
