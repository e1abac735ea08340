"""5-fold target encodings beside scikit-learn's TargetEncoder and polars windows. Each codes its own keys.

python -m benchmarks.encodings EEDI_FOLDER
"""

import time
from collections.abc import Callable
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import TargetEncoder

from benchmarks._measuring import read_log
from pipeline.compiled import Array
from pipeline.data.log import Log
from pipeline.featurize.discovery import discover
from pipeline.featurize.stage import CommonArguments, FeatureStage

KEYS = [
    ["question"], ["student"], ["student", "quiz"], ["student", "tags"], ["question", "group"],
    ["question", "quiz"], ["question", "confidence", "gender", "premium"], ["scheme", "confidence"],
]  # fmt: skip
SMOOTHING = 5


def ours(log: Log, fold: Array) -> pl.DataFrame:
    node = FeatureStage.load("encodings", {"keys": KEYS, "counts": False}, discover(Path())["target_encoding"].path)
    rows = log.answers.with_row_index("row").with_columns(wanted=True)
    return node.crossfit(rows, fold, CommonArguments(log.catalog, "completion", len(rows)))


def scikit_learn(log: Log, fold: Array) -> pl.DataFrame:
    columns = {name: log.answers[name].fill_null(-1).cast(pl.Int64).to_numpy() + 1 for key in KEYS for name in key}
    codes = [np.ravel_multi_index([columns[n] for n in key], [columns[n].max() + 1 for n in key]) for key in KEYS]
    encoder = TargetEncoder(smooth=SMOOTHING, target_type="binary", cv=PredefinedSplit(fold))
    return pl.DataFrame(encoder.fit_transform(np.column_stack(codes), log.answers["correct"].to_numpy()))


def polars_windows(log: Log, fold: Array) -> pl.DataFrame:
    y = pl.col("y")
    rows = log.answers.with_columns(y=pl.col("correct").cast(pl.Int32), fold=fold)
    rows = rows.with_columns(prior=(y.sum() - y.sum().over("fold")) / (pl.len() - pl.len().over("fold")))

    def encoded(key: list[str]) -> pl.Expr:
        right, count = (total.over(key) - total.over([*key, "fold"]) for total in (y.sum(), pl.len()))
        return ((right + SMOOTHING * pl.col("prior")) / (count + SMOOTHING)).alias("+".join(key))

    return rows.select(map(encoded, KEYS))


def main(folder: Path) -> None:
    log = read_log(folder)
    fold = np.random.default_rng(0).integers(0, 5, len(log.answers), np.int8)
    ways: dict[str, Callable[[Log, Array], pl.DataFrame]] = {
        "chalkboost": ours,
        "polars windows": polars_windows,
        "scikit-learn": scikit_learn,
    }
    seconds, samples = dict[str, float](), []
    for name, encode in ways.items():
        encode(Log(log.answers.head(50_000), log.catalog), fold[:50_000])
        for _ in range(3 if len(fold) < 5_000_000 else 1):  # Short timings are noisy, so each takes its best of three.
            started = time.perf_counter()
            result = encode(log, fold)
            seconds[name] = min(seconds.get(name, np.inf), time.perf_counter() - started)
            samples.append(result.gather_every(97).to_numpy())
            del result
        np.testing.assert_allclose(samples[-1], samples[0], atol=1e-5)
        print(f"  {name:<16}{seconds[name]:8.3f} s{seconds[name] / seconds['chalkboost']:7.1f}x", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
