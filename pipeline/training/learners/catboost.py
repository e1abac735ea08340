"""CatBoost."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from pipeline.compiled import Array
from pipeline.training.learners import ROWS_FOR_BINS, Batch, Job, Predictor
from pipeline.training.learners._booster import BoosterParams, names
from pipeline.training.learners._symmetric import SymmetricForest

LIBRARIES = ("catboost",)
SPACE = {
    "depth": {"low": 4, "high": 8},
    "l2_leaf_reg": {"low": 1.0, "high": 300.0, "log": True},
    "learning_rate": {"low": 0.05, "high": 0.25, "log": True},
}

_ALIASES = {
    **dict.fromkeys(["iterations", "n_estimators", "num_boost_round", "num_trees"], "rounds"),
    **dict.fromkeys(["early_stopping_rounds", "od_wait"], "patience"),
    "colsample_bylevel": "rsm",
    "min_child_samples": "min_data_in_leaf",
    "num_leaves": "max_leaves",
    "eta": "learning_rate",
    "max_depth": "depth",
    "reg_lambda": "l2_leaf_reg",
    "max_bin": "border_count",
    "objective": "loss_function",
    "random_state": "random_seed",
}
# These differ from run to run, and would make equal models look different to the cache.
_VOLATILE = ("model_guid", "train_finish_time", "training", "params", "output_options")


class Params(BoosterParams):
    RESERVED = names("""loss_function thread_count random_seed cat_features verbose silent logging_level use_best_model
        eval_metric od_type od_pval allow_writing_files train_dir""")
    PER_COLUMN = names("""monotone_constraints feature_weights ignored_features per_float_feature_quantization
        first_feature_use_penalties per_object_feature_penalties fixed_binary_splits input_borders""")
    PASSED = names("""boosting_type grow_policy feature_border_type
        nan_mode leaf_estimation_iterations leaf_estimation_method scale_pos_weight class_weights auto_class_weights
        langevin best_model_min_trees sampling_frequency task_type used_ram_limit""")
    NEEDS: ClassVar = {
        "bagging_temperature": ("bootstrap_type", ["Bayesian"]),
        "subsample": ("bootstrap_type", ["MVS", "Bernoulli", "Poisson"]),
        "mvs_reg": ("bootstrap_type", ["MVS"]),
        "min_data_in_leaf": ("grow_policy", ["Lossguide", "Depthwise"]),
        "max_leaves": ("grow_policy", ["Lossguide"]),
        "diffusion_temperature": ("langevin", [True]),
        "fold_len_multiplier": ("boosting_type", ["Ordered"]),
        **dict.fromkeys(names("devices gpu_ram_part pinned_memory_size"), ("task_type", ["GPU"])),
    }

    learning_rate: float = Field(0.12, gt=0)
    depth: int = Field(6, ge=1, le=16)
    l2_leaf_reg: float = Field(30, ge=0)
    border_count: int = Field(32, ge=1, le=65_535)
    rsm: float | None = Field(None, gt=0, le=1)
    """The share of columns that each split looks at."""
    bootstrap_type: Literal["Bayesian", "Bernoulli", "MVS", "Poisson", "No"] | None = None
    score_function: Literal["Cosine", "L2", "NewtonCosine", "NewtonL2"] | None = None
    random_strength: float | None = Field(None, ge=0)

    @classmethod
    def known(cls) -> Mapping[str, str]:
        from catboost import CatBoostClassifier

        return {name: name for name in inspect.signature(CatBoostClassifier).parameters} | _ALIASES


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    from catboost import CatBoost, Pool

    settings: dict[str, object] = {
        "boosting_type": "Plain",
        "leaf_estimation_iterations": 1,
        "allow_writing_files": False,
    }
    settings["dev_max_subset_size_for_build_borders"] = ROWS_FOR_BINS
    settings |= params.native() | {"loss_function": "Logloss", "thread_count": job.threads, "random_seed": job.seed}
    data, watched = (Pool(part.x, part.y, baseline=part.offset, thread_count=job.threads) for part in (train, stop))
    model = CatBoost(settings | {"iterations": params.rounds})
    model.fit(
        data, eval_set=watched, early_stopping_rounds=params.patience, use_best_model=params.keep_best, verbose=False
    )
    importance = np.asarray(model.get_feature_importance(thread_count=job.threads))
    metadata = model.get_metadata()
    for name in set(_VOLATILE) & set(metadata.keys()):
        del metadata[name]
    model.save_model(str(job.folder / "model.json"), "json")
    return importance


def load(folder: Path, threads: int) -> Predictor:
    (path,) = folder.glob("model.*")
    if path.suffix == ".json" and (forest := SymmetricForest.from_catboost(path.read_bytes())):
        return lambda x, offset: forest.predict(x)
    from catboost import CatBoost

    model = CatBoost().load_model(str(path), path.suffix[1:])
    return lambda x, offset: np.asarray(model.predict(x, prediction_type="RawFormulaVal", thread_count=threads))
