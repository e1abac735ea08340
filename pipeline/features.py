"""All that a feature file imports from chalkboost, apart from the models in `pipeline.latent`.

Saved models hold copies of feature files, so these names keep their meaning from release to release.
"""

from pipeline.compiled import Array, in_threads, kernel
from pipeline.config.params import Settings
from pipeline.data.availability import Availability
from pipeline.data.catalog import Catalog
from pipeline.data.coding import place_among
from pipeline.featurize.family import Layout, State
from pipeline.featurize.folds import FoldEncoder, Target
from pipeline.featurize.similarity import (
    WEIGHTINGS,
    SimilarQuestions,
    nearest,
    over_similar_questions,
    over_similar_students,
    parts_of,
    residual_matrix,
)
from pipeline.featurize.sums import Keys, fit_sums, is_dated, name_of, read_sums, refuse_keys
from pipeline.featurize.view import MISSING, View, at, local_time

__all__ = [  # noqa: RUF022
    # Everyday
    "Settings", "State", "Catalog", "Layout", "Availability", "View", "Array", "MISSING", "at", "local_time",
    # Sums over any key
    "Keys", "name_of", "fit_sums", "read_sums", "refuse_keys", "is_dated", "FoldEncoder", "Target",
    # Neighbours
    "SimilarQuestions", "WEIGHTINGS", "nearest", "residual_matrix", "parts_of", "over_similar_questions",
    "over_similar_students", "place_among",
    # Compiled code
    "kernel", "in_threads",
]  # fmt: skip
