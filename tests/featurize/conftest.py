from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.data.catalog import Catalog
from pipeline.data.ordering import arrange
from pipeline.featurize.discovery import discover
from pipeline.featurize.stage import CommonArguments, FeatureStage


@pytest.fixture
def make_rows():
    """A small random log, with tied times, repeated questions, missing values and some hidden labels."""

    def make(seed, size=300, hidden=0.2):
        random = np.random.default_rng(seed)

        def codes(count, missing=0.0):
            return pl.Series(random.integers(0, count, size), dtype=pl.Int32).set(
                pl.Series(random.random(size) < missing), None
            )

        frame = pl.DataFrame({"student": codes(9), "question": codes(12), "quiz": codes(3, 0.2), "group": codes(2)})
        frame = frame.with_columns(
            time=codes(25).cast(pl.Float64) * 1200,
            tags=pl.col("question") % 3,
            confidence=codes(3, 0.3).cast(pl.Float32) * 12.5,
            correct=codes(2, hidden).cast(pl.Int8),
            ability=pl.col("student") / 4 - 1,
            easiness=pl.col("question") / 6 - 1,
            easiness_variance=0.1,
            slope=1.0,
            _expected=random.uniform(0.2, 0.8, size).astype(np.float32),
        )
        frame = frame.with_columns(option=pl.when(pl.col("correct").is_not_null()).then(codes(3).cast(pl.Int8)))
        frame = frame.with_columns(hints=pl.when(pl.col("correct").is_not_null()).then(codes(5, 0.1).cast(pl.Float32)))
        return arrange(frame).with_row_index("row").with_columns(wanted=True)

    return make


@pytest.fixture
def setting():
    """Subject 0 is the root, 1 and 2 its children, and 3 a child of 1. The lists are [0, 1, 3], [0, 2] and [3]."""
    sizes = {"student": 9, "question": 12, "option": 3, "subject": 4}
    ids = {name: pl.Series(list(map(str, range(size)))) for name, size in sizes.items()}
    lists = np.array([0, 3, 5, 6]), np.array([0, 1, 3, 0, 2, 3], np.int32)
    catalog = Catalog(ids, *lists, np.arange(12) % 3, np.array([-1, 0, 0, 1]), ids["subject"], calendar=True)
    catalog = replace(
        catalog, signals=("hints",), question_text=pl.Series([f"Question {'abc'[n % 3] * n}" for n in range(12)])
    )
    return lambda protocol="completion", train_rows=300: CommonArguments(catalog, protocol, train_rows)


@pytest.fixture
def node():
    def load(kind, **params):
        return FeatureStage.load(kind, params, discover(Path(__file__).parent)[kind].path)

    return load
