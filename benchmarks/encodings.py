"""5-fold target encodings beside scikit-learn's TargetEncoder and polars windows. Each codes its own keys.

python -m benchmarks.encodings EEDI_FOLDER [--protocol forecast]
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import cyclopts
import numpy as np
import polars as pl
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import TargetEncoder

from benchmarks._measuring import read_log
from pipeline.compiled import Array
from pipeline.data.log import Log
from pipeline.featurize.crossfit import as_rows
from pipeline.featurize.discovery import discover
from pipeline.featurize.stage import CommonArguments, FeatureStage
from pipeline.featurize.sums import is_dated

KEYS = [
    ["question"], ["student"], ["student", "quiz"], ["student", "tags"], ["question", "group"],
    ["question", "quiz"], ["question", "confidence", "gender", "premium"], ["scheme", "confidence"],
]  # fmt: skip
FORECAST_KEYS = [*KEYS[:6], ["question", "gender", "premium"], ["question", "scheme"]]
SMOOTHING, FOLDS = 5, 5
# Past this many answers, chalkboost counts a class's or a quiz's in batches, which the windows do not copy.
EXACT_ANSWERS = 32

Way = Callable[[Log, Array], pl.DataFrame]


def _stage(keys: list[list[str]]) -> FeatureStage:
    return FeatureStage.load("encodings", {"keys": keys, "counts": False}, discover(Path())["target_encoding"].path)


def ours(log: Log, fold: Array) -> pl.DataFrame:
    rows = log.answers.with_row_index("row").with_columns(wanted=True)
    return _stage(KEYS).crossfit(rows, fold, CommonArguments(log.catalog, "completion", len(rows)))


def ours_forecast(log: Log, fold: Array) -> pl.DataFrame:
    """A fit and a transform for each fold of students, which is the engine's loop under forecast."""
    stage, rows, parts = _stage(FORECAST_KEYS), as_rows(log.answers), []
    common = CommonArguments(log.catalog, "forecast", len(rows))
    for own in (fold == number for number in range(FOLDS)):
        parts.append(stage.transform(rows.filter(own), stage.fit(rows.filter(~own), common), common))
    return pl.concat(parts)[np.argsort(np.argsort(fold, kind="stable"))]


def scikit_learn(log: Log, fold: Array) -> pl.DataFrame:
    columns = {name: log.answers[name].fill_null(-1).cast(pl.Int64).to_numpy() + 1 for key in KEYS for name in key}
    codes = [np.ravel_multi_index([columns[n] for n in key], [columns[n].max() + 1 for n in key]) for key in KEYS]
    encoder = TargetEncoder(smooth=SMOOTHING, target_type="binary", cv=PredefinedSplit(fold))
    return pl.DataFrame(encoder.fit_transform(np.column_stack(codes), log.answers["correct"].to_numpy()))


def _with_prior(log: Log, fold: Array) -> pl.DataFrame:
    y = pl.col("y")
    rows = log.answers.with_columns(y=pl.col("correct").cast(pl.Int32), fold=fold)
    return rows.with_columns(prior=(y.sum() - y.sum().over("fold")) / (pl.len() - pl.len().over("fold")))


def _smoothed(key: list[str], right: pl.Expr, count: pl.Expr) -> pl.Expr:
    return ((right + SMOOTHING * pl.col("prior")) / (count + SMOOTHING)).alias("+".join(key))


def _in_other_folds(key: list[str]) -> pl.Expr:
    return _smoothed(key, *(total.over(key) - total.over([*key, "fold"]) for total in (pl.col("y").sum(), pl.len())))


def polars_windows(log: Log, fold: Array) -> pl.DataFrame:
    return _with_prior(log, fold).select(map(_in_other_folds, KEYS))


def _earlier(rows: pl.DataFrame, key: list[str], moment: str) -> pl.DataFrame:
    """The right answers and all answers with the same key at strictly earlier moments. `rows` are in that order."""
    y = pl.col("y")
    sums = rows.select(*key, moment, right=y.cum_sum().over(key) - y, count=pl.int_range(pl.len()).over(key))
    return sums.select(pl.col("right", "count").first().over([*key, moment]))


def _earlier_in_other_folds(by_time: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    return _earlier(by_time, key, "time") - _earlier(by_time, [*key, "fold"], "time")


def _by_time(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The rows in order of time, and the positions that undo that."""
    order = rows["time"].arg_sort()
    return rows[order], order.arg_sort()


def polars_forecast(log: Log, fold: Array) -> pl.DataFrame:
    """A student's keys sum their own earlier answers, and a class's or quiz's the other folds' earlier answers."""
    rows = _with_prior(log, fold)
    by_time, back = _by_time(rows)

    def encoded(key: list[str]) -> pl.Series:
        if "student" not in key and not is_dated(key, "forecast"):
            return rows.select(_in_other_folds(key)).to_series()
        sums = _earlier(rows, key, "step") if "student" in key else _earlier_in_other_folds(by_time, key)[back]
        return sums.with_columns(rows["prior"]).select(_smoothed(key, pl.col("right"), pl.col("count"))).to_series()

    return pl.DataFrame(list(map(encoded, FORECAST_KEYS)))


def _unbatched(log: Log, fold: Array) -> pl.DataFrame:
    """For each row and forecast key, whether chalkboost counts every earlier answer."""
    by_time, back = _by_time(_with_prior(log, fold))
    counts = [_earlier_in_other_folds(by_time, key)["count"] * is_dated(key, "forecast") for key in FORECAST_KEYS]
    return pl.DataFrame(np.column_stack(counts) <= EXACT_ANSWERS)[back]


def race(ways: dict[str, Way], log: Log, fold: Array, comparable: pl.DataFrame | None = None) -> None:
    """Time each way, and check a sample of its results against the first's."""
    seconds, samples = dict[str, float](), []
    checked = np.True_ if comparable is None else comparable.gather_every(97).to_numpy()
    for name, encode in ways.items():
        encode(Log(log.answers.head(50_000), log.catalog), fold[:50_000])
        for _ in range(3 if len(fold) < 5_000_000 else 1):  # Short timings are noisy, so each takes its best of three.
            started = time.perf_counter()
            result = encode(log, fold)
            seconds[name] = min(seconds.get(name, np.inf), time.perf_counter() - started)
            samples.append(result.gather_every(97).to_numpy())
            del result
        np.testing.assert_allclose(samples[-1][checked], samples[0][checked], atol=1e-5)
        print(f"  {name:<16}{seconds[name]:8.3f} s{seconds[name] / seconds['chalkboost']:7.1f}x", flush=True)
    print(f"  Checked equal on a sample, of whose cells {checked.mean():.0%} are comparable.", flush=True)


def main(folder: Path, protocol: Literal["completion", "forecast"] = "completion") -> None:
    """Folds are of answers under completion, and of students under forecast, which scikit-learn does not offer."""
    log, random = read_log(folder, "fast", "--protocol", protocol), np.random.default_rng(0)
    if protocol == "completion":
        ways: dict[str, Way] = {"chalkboost": ours, "polars windows": polars_windows, "scikit-learn": scikit_learn}
        race(ways, log, random.integers(0, FOLDS, len(log.answers), np.int8))
    else:
        fold = (log.answers["student"] % FOLDS).cast(pl.Int8).to_numpy()
        race({"chalkboost": ours_forecast, "polars windows": polars_forecast}, log, fold, _unbatched(log, fold))


if __name__ == "__main__":
    cyclopts.run(main)
