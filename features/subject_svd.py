"""SVD of the question x subject matrix, and of the student x subject TF-IDF matrix. No results are used.

Under forecast, a student's vector is the mean vector of the questions they met earlier.
"""

import numpy as np
import polars as pl
from pydantic import Field
from scipy.sparse import csr_array

from pipeline.features import Array, Catalog, Settings, State, View
from pipeline.latent.subjects import listed

from ._factors import right_factors

LABELS = False


class Params(Settings):
    components: int = Field(5, ge=1, le=256)
    """Columns from each matrix."""


def reads() -> list[str]:
    return ["tags"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog, protocol: str) -> State:
    lists = listed(catalog)
    state = {"questions": right_factors(lists[catalog.question_tags], params.components)}
    if protocol == "completion":
        counts = _counts(View(source), lists)
        idf = np.log((1 + counts.shape[0]) / (1 + np.bincount(counts.indices, minlength=counts.shape[1]))) + 1
        state |= {"idf": idf, "students": right_factors(_tf_idf(counts, idf), params.components)}
    return state


def transform(rows: pl.DataFrame, state: State, catalog: Catalog, protocol: str) -> pl.DataFrame:
    view, lists = View(rows), listed(catalog)[:, : len(state["questions"])]
    question = (lists @ state["questions"])[view.ints("tags")]
    if protocol == "completion":
        student = (_tf_idf(_counts(view, lists), state["idf"]) @ state["students"])[view.codes()[0]]
    else:
        student = view.earlier(question) / np.maximum(view.count_earlier(), 1)[:, None]
    vectors = {"question": question, "student": student}
    return view.frame(
        {f"{side}_subjects_{k}": column for side, vector in vectors.items() for k, column in enumerate(vector.T)}
    )


def _counts(view: View, lists: csr_array) -> csr_array:
    owner, students = view.codes()
    met = csr_array((np.ones(len(view)), (owner, view.ints("tags") % lists.shape[0])), shape=(students, lists.shape[0]))
    return met @ lists


def _tf_idf(counts: csr_array, idf: Array) -> csr_array:
    owner = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    weights = (1 + np.log(counts.data)) * idf[counts.indices]
    return csr_array(
        (weights / np.sqrt(np.bincount(owner, weights**2))[owner], counts.indices, counts.indptr), shape=counts.shape
    )
