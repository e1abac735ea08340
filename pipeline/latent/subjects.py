"""The subject tree as sparse matrices."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

import numpy as np
from scipy.sparse import csr_array

from pipeline.data.catalog import Catalog

T = TypeVar("T")


def once_per_catalog(function: Callable[[Catalog], T]) -> Callable[[Catalog], T]:
    """Keep the result on the catalog, as `cached_property` would. Callers share it, so they leave it unchanged."""
    name = f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def kept(catalog: Catalog) -> T:
        if name not in vars(catalog):
            vars(catalog)[name] = function(catalog)
        return cast("T", vars(catalog)[name])

    return kept


@once_per_catalog
def lineage(catalog: Catalog) -> csr_array:
    """Subject x subject: 1 for each subject itself and each of its ancestors."""
    size = len(catalog.parents)
    rows, columns = [np.arange(size)], [np.arange(size)]
    while len(above := np.flatnonzero(catalog.parents[columns[-1]] >= 0)):
        rows.append(rows[-1][above])
        columns.append(catalog.parents[columns[-1][above]])
    row, column = np.concatenate(rows), np.concatenate(columns)
    return csr_array((np.ones(len(row)), (row, column)), shape=(size, size))


@once_per_catalog
def listed(catalog: Catalog) -> csr_array:
    """Subject list x subject: 1 for each subject in the list. One more row, which -1 picks, is empty."""
    starts = np.append(catalog.tag_starts, catalog.tag_starts[-1])
    shape = (len(starts) - 1, len(catalog.parents))
    return csr_array((np.ones(len(catalog.tag_subjects)), catalog.tag_subjects, starts), shape=shape)


def unit_rows(matrix: csr_array) -> csr_array:
    """The same pattern, with equal weights that give each row a length of 1."""
    lengths = np.diff(matrix.indptr)
    return csr_array(
        (np.repeat(np.maximum(lengths, 1) ** -0.5, lengths), matrix.indices, matrix.indptr), shape=matrix.shape
    )


@once_per_catalog
def tag_weights(catalog: Catalog) -> csr_array:
    """Like `listed`, with ancestors added and rows of length 1."""
    return unit_rows(listed(catalog) @ lineage(catalog))


@once_per_catalog
def question_weights(catalog: Catalog) -> csr_array:
    """Question x subject, from each question's usual list."""
    return tag_weights(catalog)[catalog.question_tags]
