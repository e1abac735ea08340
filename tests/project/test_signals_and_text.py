"""The default preset's features find effects that are planted in signals, text and keys. All data is simulated."""

import numpy as np
import polars as pl
import pytest

import pipeline
from pipeline.data.simulate import simulate

LEAN = ["split.blocks=4", "split.folds=1", "ability.calibration_rows=0", "ability.sweeps=5", "stack.models=[]"]
LEAN += [
    f"{tier}.models={{lightgbm: {{rounds: 40, num_leaves: 4, learning_rate: 0.15}}}}" for tier in ("select", "meta")
]

pytestmark = pytest.mark.filterwarnings("ignore:Rows whose")


@pytest.fixture(scope="module")
def school():
    return simulate(8_000, seed=1, text=True)


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_signals_improve_predictions_and_are_not_needed_on_the_rows_to_predict(protocol):
    school = simulate(20_000, signals=True)
    columns = ["UserId", "QuestionId", "IsCorrect", "DateAnswered"]
    fit = {"protocol": protocol, "overrides": [*LEAN, "split.tune=0.3"]}
    plain = pipeline.fit(school.train[columns], **fit)
    model = pipeline.fit(school.train[[*columns, "Hints", "ResponseTime"]], signals=["Hints", "ResponseTime"], **fit)
    rows, chance = school.test[columns].drop("IsCorrect"), school.test["p_correct"].to_numpy()
    errors = [((each.predict(rows)["p_correct"].to_numpy() - chance) ** 2).mean() for each in (plain, model)]
    assert errors[1] < 0.95 * errors[0]
    one = school.test[[*columns, "Hints"]].head(1)
    assert model.predict(one)["p_correct"].equals(model.predict(one.with_columns(Hints=99))["p_correct"])


@pytest.mark.parametrize("content", ["text", "vectors", "key"])
def test_a_question_first_met_at_predict_is_judged_by_its_content(school, content):
    log = pl.concat([school.train, school.test]).join(school.questions, on="QuestionId", maintain_order="left")
    log = log.with_columns(task=pl.col("QuestionText").str.head(4))
    new = pl.col("QuestionId") % 4 == 0
    own = {"text": ["QuestionText"], "key": ["task"]}.get(content, [])
    settings = {
        "vectors": {"vectors": school.questions.select("QuestionId", "difficulty", "discrimination")},
        "key": {"keys": ["task"]},
    }.get(content, {})
    train, test = log.filter(~new), log.filter(new)
    model = pipeline.fit(train[["UserId", "QuestionId", "IsCorrect", *own]], overrides=LEAN, **settings)
    rows = test[["UserId", "QuestionId", *own]]
    found = test.with_columns(p=model.predict(rows)["p_correct"]).group_by("QuestionId").agg(pl.mean("p", "difficulty"))
    assert np.corrcoef(found["p"], found["difficulty"])[0, 1] < -0.6
    assert model.predict(rows[5:6])["p_correct"][0] == pytest.approx(model.predict(rows)["p_correct"][5], abs=1e-5)


def test_declared_columns_may_have_the_names_of_built_in_features(log_of):
    log = log_of().with_columns(elapsed=pl.col("item_id") % 7, easiness=pl.col("timestamp") % 11)
    log = log.with_columns(attempt=pl.col("item_id") % 2, **{"Unit [a b]": pl.col("item_id") % 5})
    model = pipeline.fit(log, signals=["elapsed", "easiness"], keys=["attempt", "Unit [a b]"], overrides=LEAN)
    assert model.predict(log.tail(5))["p_correct"].is_between(0, 1).all()
