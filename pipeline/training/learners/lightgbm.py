"""LightGBM."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from pipeline.compiled import Array
from pipeline.training.learners import ROWS_FOR_BINS, Batch, Job, Predictor, threads_for
from pipeline.training.learners._booster import BoosterParams, names
from pipeline.training.learners._forest import Forest
from pipeline.training.learners._lightgbm_import import import_lightgbm

LIBRARIES = ("lightgbm",)
SPACE = {
    "num_leaves": {"low": 7, "high": 255, "log": True},
    "min_data_in_leaf": {"low": 20, "high": 1000, "log": True},
    "feature_fraction": {"low": 0.15, "high": 0.9},
    "lambda_l2": {"low": 1.0, "high": 1000.0, "log": True},
}

_FRACTIONS = ("bagging_fraction", "pos_bagging_fraction", "neg_bagging_fraction")


class Params(BoosterParams):
    RESERVED = ("objective", "metric", "num_threads", "seed", "categorical_feature")
    PER_COLUMN = names("""monotone_constraints interaction_constraints feature_contri max_bin_by_feature
        cegb_penalty_feature_lazy cegb_penalty_feature_coupled forcedsplits_filename forcedbins_filename""")
    PASSED = names("""boosting data_sample_strategy max_depth min_sum_hessian_in_leaf min_gain_to_split lambda_l1
        max_delta_step path_smooth feature_fraction_bynode extra_trees linear_tree use_quantized_grad cegb_penalty_split
        min_data_in_bin bin_construct_sample_cnt use_missing zero_as_missing scale_pos_weight is_unbalance
        early_stopping_min_delta feature_fraction_seed data_random_seed device_type verbosity deterministic
        force_col_wise force_row_wise histogram_pool_size enable_bundle is_enable_sparse feature_pre_filter""")
    NEEDS: ClassVar = {
        **dict.fromkeys((*_FRACTIONS, "bagging_freq", "bagging_seed"), ("data_sample_strategy", ["bagging"])),
        **dict.fromkeys(("top_rate", "other_rate"), ("data_sample_strategy", ["goss"])),
        **dict.fromkeys(
            names("drop_rate max_drop skip_drop uniform_drop xgboost_dart_mode drop_seed"), ("boosting", ["dart"])
        ),
        **dict.fromkeys(
            names("num_grad_quant_bins quant_train_renew_leaf stochastic_rounding"), ("use_quantized_grad", [True])
        ),
        **dict.fromkeys(names("gpu_device_id gpu_platform_id gpu_use_dp num_gpu"), ("device_type", ["gpu", "cuda"])),
        "linear_lambda": ("linear_tree", [True]),
        "extra_seed": ("extra_trees", [True]),
    }

    learning_rate: float = Field(0.06, gt=0)
    num_leaves: int = Field(31, ge=2, le=131_072)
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

    @model_validator(mode="after")
    def _effective(self) -> Self:
        given = self.native()
        fractions = [name for name in _FRACTIONS if given.get(name, 1) != 1]
        if "bagging_freq" in given and bool(given["bagging_freq"]) != bool(fractions):
            raise ValueError("Bagging needs both a bagging_fraction under 1 and a bagging_freq over 0")
        if len(fractions) > 1 and "bagging_fraction" in fractions:
            raise ValueError(f"bagging_fraction has no effect beside {fractions[1]}")
        if given.get("boosting") in ("rf", "random_forest"):
            raise ValueError("LightGBM's random forest cannot start from an offset. Use gbdt or dart")
        if given.get("boosting") == "dart" and "early_stopping_min_delta" in given:
            raise ValueError("dart never stops early, so early_stopping_min_delta has no effect")
        return self


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    lightgbm = import_lightgbm()
    given = params.native()
    settings: dict[str, Any] = {
        "verbosity": -1,
        "deterministic": True,
        "force_col_wise": not given.get("force_row_wise"),
        "bin_construct_sample_cnt": ROWS_FOR_BINS,
        "bagging_freq": int(any(name in given for name in _FRACTIONS)),  # Without it, the fractions are ignored.
    }
    settings |= given | {"objective": "binary", "num_threads": job.threads, "seed": job.seed}
    data = lightgbm.Dataset(train.x, train.y, init_score=train.offset, params=settings)
    watched = data.create_valid(stop.x, stop.y, init_score=stop.offset)
    least = float(settings.pop("early_stopping_min_delta", 0))
    stopping = lightgbm.early_stopping(params.patience, verbose=False, min_delta=least)
    # Dart rescales earlier trees as it goes, so no earlier round can be gone back to.
    callbacks: list[Any] = [] if given.get("boosting") == "dart" else [stopping]
    booster = lightgbm.train(
        settings, data, params.rounds, valid_sets=[watched], callbacks=callbacks, keep_training_booster=True
    )
    kept = None if params.keep_best else -1
    # The saved text ends with the training parameters, and the thread count there would change the artifact.
    trees = booster.model_to_string(kept).partition("\nparameters:")[0]
    (job.folder / "model.txt").write_bytes(trees.encode())
    return np.asarray(booster.feature_importance("gain", kept))


def load(folder: Path, threads: int) -> Predictor:
    text = (folder / "model.txt").read_text(encoding="utf-8")
    if forest := Forest.from_lightgbm(text):
        return lambda x, offset: forest.predict(x)
    booster = import_lightgbm().Booster(model_str=text)
    return lambda x, offset: np.asarray(booster.predict(x, raw_score=True, num_threads=threads_for(x, threads)))
