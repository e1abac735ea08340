"""XGBoost."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import Field

from pipeline.compiled import Array
from pipeline.training.learners import Batch, BoosterParams, Job, Predictor, threads_for

SPACE = {
    "max_depth": {"low": 3, "high": 9},
    "min_child_weight": {"low": 2.0, "high": 200.0, "log": True},
    "colsample_bytree": {"low": 0.15, "high": 0.9},
    "reg_lambda": {"low": 1.0, "high": 1000.0, "log": True},
}

_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "n_estimators": "rounds",
    "early_stopping_rounds": "patience",
    "nthread": "n_jobs",
    "seed": "random_state",
}


class Params(BoosterParams):
    RESERVED = ("objective", "eval_metric", "n_jobs", "random_state", "base_score", "callbacks", "missing")

    learning_rate: float = Field(0.08, gt=0)
    max_depth: int = Field(5, ge=0)
    min_child_weight: float = Field(20, ge=0)
    colsample_bytree: float = Field(0.35, gt=0, le=1)
    reg_lambda: float = Field(50, ge=0)
    max_bin: int = Field(64, ge=2)

    @classmethod
    def known(cls) -> Mapping[str, str]:
        from xgboost import XGBModel

        return {name: name for name in XGBModel().get_params()} | _ALIASES


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    import xgboost

    settings = params.native() | {"objective": "binary:logistic", "nthread": job.threads, "seed": job.seed}
    shared = {"max_bin": params.max_bin, "nthread": job.threads}
    data = xgboost.QuantileDMatrix(np.ascontiguousarray(train.x), train.y, base_margin=train.offset, **shared)
    watched = xgboost.DMatrix(np.ascontiguousarray(stop.x), stop.y, base_margin=stop.offset, nthread=job.threads)
    stopping = xgboost.callback.EarlyStopping(rounds=params.patience, save_best=True)
    booster = xgboost.train(
        settings, data, params.rounds, evals=[(watched, "tune")], callbacks=[stopping], verbose_eval=False
    )
    (job.folder / "model.ubj").write_bytes(booster.save_raw("ubj"))
    gains = booster.get_score(importance_type="total_gain")
    return np.array([gains.get(f"f{number}", 0.0) for number in range(train.x.shape[1])])


def load(folder: Path, threads: int) -> Predictor:
    import xgboost

    saved = bytearray((folder / "model.ubj").read_bytes())
    boosters = {count: xgboost.Booster({"nthread": count}, model_file=saved) for count in {1, threads}}

    def predict(x: Array, offset: Array) -> Array:
        booster, zeros = boosters[threads_for(x, threads)], np.zeros(len(x), np.float32)
        return np.asarray(booster.inplace_predict(np.ascontiguousarray(x), predict_type="margin", base_margin=zeros))

    return predict
