"""XGBoost."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from pipeline.compiled import Array
from pipeline.training.learners import ROWS_FOR_BINS, Batch, Job, Predictor, threads_for
from pipeline.training.learners._booster import BoosterParams, names
from pipeline.training.learners._forest import Forest

LIBRARIES = ("xgboost",)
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
    RESERVED = names("objective eval_metric n_jobs random_state base_score callbacks missing updater")
    PER_COLUMN = names("monotone_constraints interaction_constraints feature_weights feature_types")
    PASSED = names("""booster tree_method grow_policy max_leaves gamma reg_alpha max_delta_step subsample
        sampling_method colsample_bylevel colsample_bynode num_parallel_tree scale_pos_weight device verbosity""")
    NEEDS: ClassVar = dict.fromkeys(
        names("rate_drop one_drop skip_drop sample_type normalize_type"), ("booster", ["dart"])
    )

    learning_rate: float = Field(0.08, gt=0)
    max_depth: int = Field(5, ge=0)
    min_child_weight: float = Field(20, ge=0)
    colsample_bytree: float = Field(0.35, gt=0, le=1)
    reg_lambda: float = Field(50, ge=0)
    max_bin: int = Field(64, ge=2)

    @classmethod
    def known(cls) -> Mapping[str, str]:
        from xgboost import XGBModel

        return {name: name for name in (*XGBModel().get_params(), "updater")} | _ALIASES

    @model_validator(mode="after")
    def _effective(self) -> Self:
        given = self.native()
        if given.get("booster", "gbtree") not in ("gbtree", "dart"):
            raise ValueError("booster must be gbtree or dart. For a linear model, use the learner `linear`")
        if given.get("sampling_method", "uniform") != "uniform" and given.get("subsample", 1) == 1:
            raise ValueError("sampling_method has no effect unless subsample is under 1")
        if given.get("device", "cpu") != "cpu":
            from xgboost import build_info

            if not build_info()["USE_CUDA"]:
                raise ValueError("This is XGBoost's CPU build. For a GPU, replace the package xgboost-cpu with xgboost")
        return self


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    import xgboost

    settings = params.native() | {"objective": "binary:logistic", "nthread": job.threads, "seed": job.seed}
    x, dart = np.ascontiguousarray(train.x), settings.get("booster") == "dart"
    if dart:
        settings["base_score"] = 0.5  # Dart subtracts this logit from every tree, even when it is given a margin.
    data: xgboost.DMatrix
    if settings.get("tree_method") in ("exact", "approx"):
        data = xgboost.DMatrix(x, train.y, base_margin=train.offset, nthread=job.threads)
    else:
        binned = partial(xgboost.QuantileDMatrix, max_bin=params.max_bin, nthread=job.threads)
        edges = binned(np.ascontiguousarray(x[:: len(x) // ROWS_FOR_BINS + 1]))
        data = binned(x, train.y, base_margin=train.offset, ref=edges)
    if settings.get("tree_method") == "exact":
        del settings["max_bin"]
    watched = xgboost.DMatrix(np.ascontiguousarray(stop.x), stop.y, base_margin=stop.offset, nthread=job.threads)
    # Dart rescales earlier trees as it goes, so no earlier round can be gone back to.
    stopping = xgboost.callback.EarlyStopping(rounds=params.patience, save_best=params.keep_best and not dart)
    booster = xgboost.train(
        settings, data, params.rounds, evals=[(watched, "tune")], callbacks=[stopping], verbose_eval=False
    )
    (job.folder / "model.json").write_bytes(booster.save_raw("json"))
    gains = booster.get_score(importance_type="total_gain")
    return np.array([gains.get(f"f{number}", 0.0) for number in range(train.x.shape[1])])


def load(folder: Path, threads: int) -> Predictor:
    (path,) = folder.glob("model.*")
    saved = bytearray(path.read_bytes())
    if path.suffix == ".json" and (forest := Forest.from_xgboost(bytes(saved))):
        return lambda x, offset: forest.predict(x)
    import xgboost

    boosters = {count: xgboost.Booster({"nthread": count}, model_file=saved) for count in {1, threads}}

    def predict(x: Array, offset: Array) -> Array:
        booster, zeros = boosters[threads_for(x, threads)], np.zeros(len(x), np.float32)
        return np.asarray(booster.inplace_predict(np.ascontiguousarray(x), predict_type="margin", base_margin=zeros))

    return predict
