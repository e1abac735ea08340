"""Contexts from a table's own columns: numbers are standardised, and text becomes one indicator for each category."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations_with_replacement
from math import isqrt

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.bandits.policy import Contexts
from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.data.roles import USUAL_NAMES
from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.time_formats import CALENDAR

STUDENT = (*USUAL_NAMES["student"], "id", "name")
MAX_CATEGORIES = 20
MAX_FEATURES = 100
_MAX_COVARIANCE_CELLS = 2**27
# Counts and times have long tails, and one far-out student would otherwise set a weight for the class.
_MOST_DEVIATIONS = 4.0


class Feature(Settings):
    """One entry of the context: (the column's number, or whether it holds `category`, minus `centre`) / `scale`."""

    column: str
    category: str | None = None
    known: tuple[str, ...] = ()
    """The column's categories. Any other value counts as empty."""
    centre: float = Field(0.0, allow_inf_nan=False)
    scale: float = Field(1.0, gt=0, allow_inf_nan=False)

    @property
    def name(self) -> str:
        return self.column if self.category is None else f"{self.column}={self.category}"

    def raw(self, cells: Cells) -> Array:
        if self.category is None:
            return numbers(cells, self.column).to_numpy()
        indicator = {each: float(each == self.category) for each in self.known}
        return _labels(cells, self.column).replace_strict(indicator, default=None, return_dtype=pl.Float64).to_numpy()


def covariance_column(first: str, second: str) -> str:
    """The optional column that holds the covariance of two context columns, or the variance of one."""
    return f"cov_{first}_{second}"


def fit_features(cells: Cells, columns: Sequence[str]) -> list[Feature]:
    """Learn how to scale `columns`. One that does not vary gives no feature."""
    features = []
    for column in dict.fromkeys(columns):
        for unscaled in _expand(cells, column):
            values = unscaled.raw(cells)
            if len(values := values[~np.isnan(values)]) and values.min() < values.max():
                error = _covariance(cells, unscaled, unscaled).mean()
                scale = np.sqrt(values.var() + error) if unscaled.category is None else 0.5
                features.append(unscaled.model_copy(update={"centre": float(values.mean()), "scale": float(scale)}))
    if len(features) > (limit := min(MAX_FEATURES, isqrt(_MAX_COVARIANCE_CELLS // len(cells.frame)))):
        raise UserError(f"These columns make {len(features)} context values. For this many rows the limit is {limit}.")
    return features


def read_contexts(cells: Cells, features: Sequence[Feature]) -> Contexts:
    """Each row's scaled context. An empty cell counts as the average, with a variance of 1."""
    mean, covariance = np.zeros((len(cells.frame), len(features))), np.zeros((len(cells.frame), *[len(features)] * 2))
    for at, feature in enumerate(features):
        mean[:, at] = (feature.raw(cells) - feature.centre) / feature.scale
    for (i, first), (j, second) in combinations_with_replacement(enumerate(features), 2):
        covariance[:, i, j] = covariance[:, j, i] = _covariance(cells, first, second) / (first.scale * second.scale)
    student, empty = np.nonzero(np.isnan(mean))
    covariance[student, empty, :] = covariance[student, :, empty] = 0
    mean[student, empty], covariance[student, empty, empty] = 0, 1
    return Contexts.of(mean.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), covariance)


def describe_gaps(cells: Cells, features: Sequence[Feature]) -> list[str]:
    """A sentence for each column in which some students count as average."""
    gaps = {feature.column: int(np.isnan(feature.raw(cells)).sum()) for feature in features}
    return [
        f"'{column}' is empty or a new category for {count:,} of the students, who count as average in it."
        for column, count in gaps.items()
        if count
    ]


def context_table(students: pl.Series, names: Sequence[str], contexts: Contexts) -> pl.DataFrame:
    """Contexts as the columns that `read_contexts` takes."""
    means = {name: contexts.mean[:, at] for at, name in enumerate(names)}
    pairs = combinations_with_replacement(enumerate(names), 2)
    spreads = {covariance_column(first, second): contexts.covariance[:, i, j] for (i, first), (j, second) in pairs}
    return pl.DataFrame({"student": students, **means, **spreads})


def student_ids(cells: Cells, column: str | None = None) -> pl.Series:
    """Every row's student. The apostrophe that guards an id in a sheet written here is taken off again."""
    ids = cells.ids(column or STUDENT)
    cells.refuse(column or STUDENT, ids.is_null(), "is not a student's id")
    return ids.str.replace(r"^'([=+\-@])", "$1")


def _covariance(cells: Cells, first: Feature, second: Feature) -> Array:
    names = covariance_column(first.name, second.name), covariance_column(second.name, first.name)
    return cells.numbers(names).fill_null(0).to_numpy() if cells.has(names) else np.zeros(len(cells.frame))


def _labels(cells: Cells, column: str) -> pl.Series:
    return cells.ids(column, optional=True).str.to_lowercase()


def numbers(cells: Cells, column: str) -> pl.Series:
    """Numbers, yes and no, or dates as seconds. A bad cell is reported as a bad number."""
    with suppress(UserError):
        return cells.scores(column)
    with suppress(UserError):
        return cells.times(column, CALENDAR)[0]
    return cells.numbers(column)


def _expand(cells: Cells, column: str) -> list[Feature]:
    labels = _labels(cells, column).drop_nulls()
    try:
        numbers(cells, column)
    except UserError:
        # Mostly numbers means a mistyped number, not a category.
        if 2 * labels.str.contains(r"^[-+]?[\d.,]+%?$").sum() > len(labels):
            raise
    else:
        return [Feature(column=column)]
    categories = labels.unique().sort().to_list()
    if len(categories) > MAX_CATEGORIES:
        raise UserError(
            f"{cells.source}: column '{column}' is text with {len(categories)} different values. "
            f"A context column must hold numbers, or at most {MAX_CATEGORIES} categories."
        )
    return [Feature(column=column, category=each, known=categories) for each in categories[len(categories) == 2 :]]
