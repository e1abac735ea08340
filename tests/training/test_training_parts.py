import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss as reference_loss
from sklearn.metrics import roc_auc_score

from pipeline.training.examples import Examples, inputs_for, option_probabilities
from pipeline.training.learners import Batch, Job, adapter
from pipeline.training.learners._dense import Scaler
from pipeline.training.learners._forest import Forest
from pipeline.training.learners._symmetric import SymmetricForest
from pipeline.training.learners.linear import newton
from pipeline.training.metrics import auc, calibration_error, log_loss
from pipeline.training.stacking import best_of


def noisy(logits, seed=0):
    return (np.random.default_rng(seed).random(len(logits)) < expit(logits)).astype(np.int8)


@pytest.mark.parametrize("seed", range(3))
def test_metrics_equal_scikit_learns(seed):
    logits = np.random.default_rng(seed).normal(size=500).round(1)
    y = noisy(logits, seed)
    assert auc(y, logits) == pytest.approx(roc_auc_score(y, logits))
    assert log_loss(y, logits) == pytest.approx(reference_loss(y, expit(logits)))


def test_calibration_error_is_the_mean_gap_by_bin():
    assert calibration_error(np.array([1, 0, 1, 1]), np.array([0.25, 0.25, 0.95, 0.95])) == pytest.approx(0.15)


def test_newton_equals_scikit_learns_logistic_regression():
    x = np.random.default_rng(0).normal(size=(800, 3))
    y = noisy(x @ [1, -0.5, 0] + 0.3)
    weights, bias = newton(x, y, np.zeros(800), np.array([2, 2, 2, 0.0]))
    reference = LogisticRegression(C=0.5, tol=1e-8).fit(x, y)
    assert [*weights, bias] == pytest.approx([*reference.coef_[0], *reference.intercept_], abs=2e-3)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "mlp", "linear", "ridge"])
def test_each_learner_adds_to_its_offset_and_repeats_exactly(tmp_path, name):
    random = np.random.default_rng(0)
    x, offset = random.normal(size=(4_000, 3)).astype(np.float32), random.normal(size=4_000).astype(np.float32)
    truth = offset + x[:, 0]
    x[::2, 2] = np.nan
    y, learner, saved = noisy(truth), adapter(name), []
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        parts = (Batch(x[part], y[part], offset[part]) for part in (slice(3_000), slice(3_000, None)))
        importance = learner.fit(*parts, learner.Params(), Job(folder, ["a", "b", "c"], 0, 1))
        saved.append([file.read_bytes() for file in folder.iterdir()])
    predicted = offset + learner.load(folder, 1)(x, offset)
    assert np.argmax(importance) == 0
    start, reached, best = (log_loss(y[3_000:], logits[3_000:]) for logits in (offset, predicted, truth))
    assert reached < (start + best) / 2
    assert saved[0] == saved[1]


def test_options_share_one_column_and_their_probabilities_sum_to_one():
    features = pl.DataFrame({"x@0": [1, 4], "x@1": [2, 5], "x@2": [3, 6], "y": [7, 8], "_key": [0, 0]})
    rows = pl.DataFrame({"correct": [0, 0], "option": [2, 1], "key": [1, -1]})
    examples = Examples.of("option", features, rows, np.arange(2), 3)
    assert inputs_for("option", features.columns) == ["x@", "y", "option@"]
    assert examples.matrix(["x@", "y"]).tolist() == [[1, 7], [3, 7], [4, 8], [5, 8], [6, 8]]
    assert examples.y.tolist() == [0, 1, 0, 1, 0]
    table = option_probabilities(examples, np.zeros(5), np.array([0.6, 0.6]), rows["key"].to_numpy(), 3)
    assert table == pytest.approx(np.array([[0.2, 0.6, 0.2], [1 / 3] * 3]))


def test_on_few_rows_the_latent_model_is_kept_unless_tune_tells_them_apart():
    truth, student = np.random.default_rng(0).normal(size=1_500), np.arange(1_500) // 10
    y = noisy(truth)
    barely = truth + 0.012 * (y - 0.5) + np.random.default_rng(1).normal(0, 0.1, 1_500)
    assert log_loss(y, barely) < log_loss(y, truth) - 2e-4
    assert best_of({"latent": truth, "average": barely}, y, student, "latent") == "latent"
    assert best_of({"latent": truth / 4, "average": truth}, y, student, "latent") == "average"
    twice = {"latent": np.tile(truth, 2), "average": np.tile(barely, 2)}
    assert best_of(twice, np.tile(y, 2), np.tile(student, 2), "latent") == "average"


def test_the_stack_is_served_unless_one_model_is_surely_as_good():
    random = np.random.default_rng(0)
    truth, student = random.normal(size=3_000), np.arange(3_000) // 10
    y, stack = noisy(truth), truth + random.normal(0, 0.2, 3_000)
    lucky = min((truth + random.normal(0, 0.2, 3_000) for _ in range(6)), key=lambda each: log_loss(y, each))
    assert log_loss(y, lucky) < log_loss(y, stack)
    others = {"latent": truth / 4, "average": stack, "stack": stack}
    assert best_of(others | {"meta.one": lucky}, y, student, "latent") == "stack"
    assert best_of(others | {"meta.one": stack * 1.001}, y, student, "latent") == "meta.one"
    assert best_of(others | {"stack": stack / 2, "meta.one": truth}, y, student, "latent") == "meta.one"


@pytest.mark.parametrize("leaves", [2, 7, 32])
@pytest.mark.parametrize("rounds", [1, 25])
def test_the_forest_scores_as_lightgbm_does(leaves, rounds):
    import lightgbm

    random = np.random.default_rng(leaves)
    x = random.normal(size=(1_500, 5)).astype(np.float32)
    x[:, 1], x[:, 4] = x[:, 1].round(), x[:, 4].round(1)
    x[random.random(1_500) < 0.3, 2] = np.nan
    y = noisy(x[:, 0] * x[:, 1] + np.nan_to_num(x[:, 2], nan=2) + x[:, 4])
    settings = {"objective": "binary", "num_leaves": leaves, "min_data_in_leaf": 5, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y), rounds)
    forest = Forest.from_lightgbm(booster.model_to_string())
    x[random.random(x.shape) < 0.1] = np.nan
    x[np.arange(len(forest.feature)), forest.feature] = forest.threshold
    x[np.abs(x) < 1e-30] = 0
    assert forest.predict(x) == pytest.approx(booster.predict(x, raw_score=True), abs=1e-12)
    unsplit = lightgbm.train(settings | {"min_gain_to_split": 1e9}, lightgbm.Dataset(x, y), rounds)
    assert Forest.from_lightgbm(unsplit.model_to_string()).predict(x) == pytest.approx(
        unsplit.predict(x, raw_score=True)
    )
    assert (
        Forest.from_lightgbm(lightgbm.train(settings | {"num_leaves": 33}, lightgbm.Dataset(x, y), 1).model_to_string())
        is None
    )


@pytest.mark.parametrize("settings", [{"max_depth": 1}, {"max_depth": 5}, {"max_depth": 4, "gamma": 8}])
def test_the_forest_scores_as_xgboost_does(settings):
    import xgboost

    random = np.random.default_rng(0)
    x = random.normal(size=(1_500, 4)).astype(np.float32).round(1)
    x[random.random(1_500) < 0.3, 2] = np.nan
    data = xgboost.DMatrix(x, noisy(x[:, 0] * x[:, 1] + np.nan_to_num(x[:, 2], nan=2)))
    booster = xgboost.train(settings | {"objective": "binary:logistic"}, data, 40)
    x[random.random(x.shape) < 0.1] = np.nan
    expected = booster.inplace_predict(x, predict_type="margin", base_margin=np.zeros(len(x), np.float32))
    assert Forest.from_xgboost(bytes(booster.save_raw("json"))).predict(x) == pytest.approx(expected, abs=1e-5)
    assert Forest.from_xgboost(bytes(xgboost.train({"max_depth": 7}, data, 1).save_raw("json"))) is None


@pytest.mark.parametrize("settings", [{"depth": 1}, {"depth": 6}, {"depth": 3, "nan_mode": "Max"}])
def test_the_forest_scores_as_catboost_does(settings, tmp_path):
    from catboost import CatBoost

    def fitted(**more):
        fixed = {"iterations": 30, "loss_function": "Logloss", "allow_writing_files": False, "thread_count": 1}
        model = CatBoost(fixed | settings | more).fit(x, y, verbose=False)
        model.save_model(str(tmp_path / "model.json"), "json")
        return model, SymmetricForest.from_catboost((tmp_path / "model.json").read_bytes())

    random = np.random.default_rng(0)
    x = random.normal(size=(1_500, 5)).astype(np.float32)
    x[random.random(1_500) < 0.3, 2], x[:, 3] = np.nan, 1
    y = noisy(x[:, 0] * x[:, 1] + np.nan_to_num(x[:, 2], nan=2) + x[:, 4])
    assert fitted(grow_policy="Depthwise")[1] is None
    model, forest = fitted()
    x[random.random(x.shape) < 0.1] = np.nan
    x[np.arange(len(forest.feature)), forest.feature] = forest.border
    assert forest.predict(x) == pytest.approx(model.predict(x, prediction_type="RawFormulaVal"), abs=1e-12)


def test_scaled_inputs_are_the_arcsinh_with_missing_values_at_the_centre():
    x = np.random.default_rng(0).standard_cauchy((300, 3)).astype(np.float32)
    x[::7, 1], x[0, 2] = np.nan, -1e30
    scaler = Scaler.fit(x)
    plain = np.arcsinh(np.clip(np.nan_to_num((x - scaler.centre) / scaler.scale), -1e4, 1e4))
    assert scaler(x, x[:, 0]) == pytest.approx(np.column_stack([plain, x[:, 0]]), abs=1e-5)
