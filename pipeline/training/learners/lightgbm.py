"""LightGBM."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import Field

from pipeline.compiled import Array
from pipeline.training.learners import Batch, BoosterParams, Job, Predictor, threads_for

SPACE = {
    "num_leaves": {"low": 7, "high": 255, "log": True},
    "min_data_in_leaf": {"low": 20, "high": 1000, "log": True},
    "feature_fraction": {"low": 0.15, "high": 0.9},
    "lambda_l2": {"low": 1.0, "high": 1000.0, "log": True},
}


class Params(BoosterParams):
    RESERVED = ("objective", "metric", "num_threads", "seed", "categorical_feature")

    learning_rate: float = Field(0.06, gt=0)
    num_leaves: int = Field(31, ge=2)
    min_data_in_leaf: int = Field(100, ge=0)
    feature_fraction: float = Field(0.35, gt=0, le=1)
    lambda_l2: float = Field(50, ge=0)
    max_bin: int = Field(127, ge=2)

    @classmethod
    def known(cls) -> Mapping[str, str]:
        from lightgbm.basic import _ConfigAliases

        ours = {"num_iterations": "rounds", "early_stopping_round": "patience"}
        aliases = _ConfigAliases._get_all_param_aliases()
        return {alias: ours.get(name, name) for name, others in aliases.items() for alias in (name, *others)}


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    import lightgbm

    settings: dict[str, object] = {
        "verbosity": -1,
        "deterministic": True,
        "force_col_wise": True,
        "bin_construct_sample_cnt": 30_000,
    }
    if "bagging_fraction" in params.native():
        settings["bagging_freq"] = 1  # Without a frequency, LightGBM ignores the fraction.
    settings |= params.native() | {"objective": "binary", "num_threads": job.threads, "seed": job.seed}
    data = lightgbm.Dataset(train.x, train.y, init_score=train.offset, params=settings)
    watched = data.create_valid(stop.x, stop.y, init_score=stop.offset)
    stopping = lightgbm.early_stopping(params.patience, verbose=False)
    booster = lightgbm.train(settings, data, params.rounds, valid_sets=[watched], callbacks=[stopping])
    # The saved text ends with the training parameters, and the thread count there would change the artifact.
    trees = booster.model_to_string().partition("\nparameters:")[0]
    (job.folder / "model.txt").write_bytes(trees.encode())
    return np.asarray(booster.feature_importance("gain"))


def load(folder: Path, threads: int) -> Predictor:
    import lightgbm

    booster = lightgbm.Booster(model_str=(folder / "model.txt").read_text(encoding="utf-8"))
    return lambda x, offset: np.asarray(booster.predict(x, raw_score=True, num_threads=threads_for(x, threads)))
