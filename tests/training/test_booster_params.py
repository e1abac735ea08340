"""Each booster parameter that a user may set changes the model, or is refused when the config is read."""

import lightgbm
import numpy as np
import pytest
import xgboost
from catboost import CatBoost, Pool
from pydantic import BaseModel
from scipy.special import expit

from pipeline.training.learners import Batch, Job, Models, adapter

# A value for each parameter, or the value with the settings that it shows itself under.
EFFECTIVE = {
    "lightgbm": {
        "boosting": ("dart", {"learning_rate": 0.3}),
        "data_sample_strategy": ("goss", {"learning_rate": 0.5}),
        "top_rate": (0.5, {"learning_rate": 0.5}),
        "other_rate": (0.5, {"learning_rate": 0.5}),
        "max_depth": 1,
        "min_sum_hessian_in_leaf": 50,
        "min_gain_to_split": 5,
        "lambda_l1": 3,
        "max_delta_step": 0.05,
        "path_smooth": 50,
        "feature_fraction_bynode": (0.3, {"feature_fraction": 1}),
        "extra_trees": True,
        "extra_seed": 9,
        "linear_tree": True,
        "linear_lambda": 100,
        "use_quantized_grad": True,
        "num_grad_quant_bins": 16,
        "quant_train_renew_leaf": True,
        "stochastic_rounding": False,
        "cegb_penalty_split": 0.01,
        "min_data_in_bin": 100,
        "bin_construct_sample_cnt": 200,
        "data_random_seed": (9, {"bin_construct_sample_cnt": 200}),
        "use_missing": (False, {"feature_fraction": 1, "min_data_in_leaf": 10}),
        "zero_as_missing": (True, {"feature_fraction": 1, "min_data_in_leaf": 10}),
        "scale_pos_weight": 1.2,
        "is_unbalance": True,
        "early_stopping_min_delta": 1.0,
        "feature_fraction_seed": (123, {"feature_fraction": 0.5}),
        "bagging_fraction": 0.5,
        "pos_bagging_fraction": 0.5,
        "neg_bagging_fraction": 0.5,
        "bagging_freq": (3, {"bagging_fraction": 0.5}),
        "bagging_seed": (9, {"bagging_fraction": 0.5}),
        "drop_rate": 0.9,
        "max_drop": (1, {"drop_rate": 0.9}),
        "skip_drop": (0, {"drop_rate": 0.9}),
        "uniform_drop": (True, {"drop_rate": 0.5, "skip_drop": 0}),
        "xgboost_dart_mode": (True, {"drop_rate": 0.9}),
        "drop_seed": (9, {"drop_rate": 0.5}),
    },
    "xgboost": {
        "tree_method": "exact",
        "grow_policy": ("lossguide", {"max_leaves": 4, "min_child_weight": 1, "colsample_bytree": 1}),
        "max_leaves": 2,
        "gamma": 5,
        "reg_alpha": 3,
        "max_delta_step": 0.05,
        "subsample": 0.5,
        "sampling_method": ("gradient_based", {"subsample": 0.5}),
        "colsample_bylevel": (0.3, {"colsample_bytree": 1}),
        "colsample_bynode": (0.3, {"colsample_bytree": 1}),
        "num_parallel_tree": 2,
        "scale_pos_weight": 1.2,
        "rate_drop": 0.5,
        "one_drop": True,
        "skip_drop": (0.9, {"rate_drop": 0.5}),
        "sample_type": ("weighted", {"rate_drop": 0.5}),
        "normalize_type": ("forest", {"rate_drop": 0.5}),
    },
    "catboost": {
        "boosting_type": "Ordered",
        "fold_len_multiplier": 5,
        "grow_policy": "Depthwise",
        "bootstrap_type": "No",
        "rsm": 0.3,
        "random_strength": 50,
        "score_function": "L2",
        "feature_border_type": "Uniform",
        "nan_mode": "Max",
        "leaf_estimation_iterations": 3,
        "leaf_estimation_method": "Gradient",
        "scale_pos_weight": 1.2,
        "class_weights": [1, 1.2],
        "auto_class_weights": "Balanced",
        "langevin": True,
        "diffusion_temperature": 1,
        "best_model_min_trees": (8, {"learning_rate": 1, "l2_leaf_reg": 0.1}),
        "sampling_frequency": "PerTreeLevel",
        "bagging_temperature": 5,
        "subsample": 0.3,
        "mvs_reg": 100,
        "min_data_in_leaf": 200,
        "max_leaves": 2,
    },
}
# These choose where or how quickly the same model is fitted.
NEUTRAL = {
    "lightgbm": """device_type gpu_device_id gpu_platform_id gpu_use_dp num_gpu verbosity deterministic force_col_wise
        force_row_wise histogram_pool_size enable_bundle is_enable_sparse feature_pre_filter""",
    "xgboost": "booster device verbosity",
    "catboost": "task_type devices gpu_ram_part pinned_memory_size used_ram_limit",
}

_random = np.random.default_rng(0)
X = _random.normal(size=(1_200, 4)).astype(np.float32)
OFFSET = (_random.normal(size=1_200) + 1).astype(np.float32)
Y = (_random.random(1_200) < expit(OFFSET + X.sum(axis=1))).astype(np.int8)
X[::3, 2], X[::4, 1] = np.nan, 0
TRAIN, STOP = (Batch(X[part], Y[part], OFFSET[part]) for part in (slice(800), slice(800, None)))


class Tier(BaseModel):
    models: Models


def checked(learner, settings):
    return Tier(models={learner: settings}).models[learner]


def logits(folder, learner, settings):
    module = adapter(learner)
    module.fit(TRAIN, STOP, module.Params(rounds=8, **settings), Job(folder, list("abcd"), 0, 1))
    return STOP.offset + module.load(folder, 1)(STOP.x, STOP.offset)


@pytest.mark.parametrize("learner", EFFECTIVE)
def test_every_parameter_that_is_passed_on_changes_the_model(tmp_path, learner):
    params, ignored = adapter(learner).Params, []
    assert {*EFFECTIVE[learner], *NEUTRAL[learner].split()} - {*params.model_fields} == {*params.PASSED, *params.NEEDS}
    for name, example in EFFECTIVE[learner].items():
        value, others = example if isinstance(example, tuple) else (example, {})
        checked(learner, {**others, name: value})
        if name in params.NEEDS:
            others = {**others, params.NEEDS[name][0]: params.NEEDS[name][1][0]}
        if np.allclose(logits(tmp_path, learner, others), logits(tmp_path, learner, {**others, name: value})):
            ignored.append(name)
    assert not ignored


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        ("lightgbm", {"force_row_wise": True}),
        ("lightgbm", {"boosting": "dart", "drop_rate": 0.5}),
        ("lightgbm", {"linear_tree": True}),
        ("xgboost", {}),
        ("xgboost", {"booster": "dart"}),
        ("xgboost", {"rate_drop": 0.3}),
        ("xgboost", {"tree_method": "exact"}),
        ("xgboost", {"tree_method": "approx"}),
        ("catboost", {"grow_policy": "Lossguide"}),
    ],
)
def test_saved_logits_are_the_librarys_own(tmp_path, learner, settings):
    saved = logits(tmp_path, learner, settings)
    if learner == "lightgbm":
        own = STOP.offset + lightgbm.Booster(model_file=tmp_path / "model.txt").predict(STOP.x, raw_score=True)
    elif learner == "xgboost":
        booster = xgboost.Booster(model_file=tmp_path / "model.json")
        own = booster.predict(xgboost.DMatrix(STOP.x, base_margin=STOP.offset), output_margin=True)
    else:
        model = CatBoost().load_model(str(tmp_path / "model.json"), "json")
        own = model.predict(Pool(STOP.x, baseline=STOP.offset), prediction_type="RawFormulaVal")
    assert saved == pytest.approx(own, abs=1e-5)
    loss = [np.logaddexp(0, np.where(STOP.y, -z, z)).mean() for z in (saved, STOP.offset)]
    assert loss[0] < loss[1]


@pytest.mark.parametrize(
    ("learner", "settings", "said"),
    [
        ("lightgbm", {"boosting": "rf"}, "cannot start from an offset"),
        ("lightgbm", {"monotone_constraints": [1, 0]}, "by position"),
        ("lightgbm", {"cat_smooth": 3}, "does not apply"),
        ("lightgbm", {"sigmoid": 2}, "does not apply"),
        ("lightgbm", {"drop_rate": 0.2, "boosting": "gbdt"}, "unless boosting is dart"),
        ("lightgbm", {"subsample": 0.5, "subsample_freq": 0}, "Bagging needs both"),
        ("lightgbm", {"bagging_freq": 2}, "Bagging needs both"),
        ("lightgbm", {"bagging_fraction": 7}, "cannot train"),
        ("lightgbm", {"max_depth": "deep"}, "cannot train"),
        ("lightgbm", {"seed": 3}, "set by the trainer"),
        ("xgboost", {"feature_weights": [1, 2]}, "by position"),
        ("xgboost", {"updater": "prune"}, "set by the trainer"),
        ("xgboost", {"booster": "gblinear"}, "gbtree or dart"),
        ("xgboost", {"device": "cuda:99x"}, "CPU build|cannot train"),
        ("xgboost", {"tree_method": "exact", "colsample_bynode": 0.5}, "cannot train"),
        ("catboost", {"device": "cpu"}, "no parameter 'device'"),
        ("catboost", {"min_data_in_leaf": 5, "grow_policy": "SymmetricTree"}, "unless grow_policy"),
        ("catboost", {"nan_mode": "Forbidden"}, "cannot train"),
    ],
)
def test_what_cannot_work_is_refused_with_the_config(learner, settings, said):
    with pytest.raises(ValueError, match=said):
        checked(learner, settings)
