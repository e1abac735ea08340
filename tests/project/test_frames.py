import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import pipeline
from pipeline.errors import DataWarning, UserError

FAST = {"preset": "fast", "overrides": ["split.blocks=3"]}


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_fit_gives_the_command_lines_model(initialised, log_of, quick, tmp_path, protocol):
    log = log_of(80, 30, 30)
    late = (pl.col("timestamp") % 3600 < 1800).cast(int)
    log = log.with_columns(correct=pl.col("correct") | (late & (pl.col("item_id") % 3 > 0).cast(int)), shift=late / 2)
    log = log.with_columns(option=(pl.col("item_id") + (1 - pl.col("correct")) * (1 + late)) % 3)
    made = initialised("--protocol", protocol, log=log)
    made.cli("new-feature", made.config, "mine")
    overrides = [*quick, "meta.offset=null", "ability.sweeps=1", "split.tune=0.25"]
    made.run(*overrides)
    frame = pd.DataFrame(log.to_dict(as_series=False))
    model = pipeline.fit(frame, protocol=protocol, overrides=overrides, features=made.root / "features")
    model.save(tmp_path / "model")
    rows = log.head(200).drop("correct", "option").with_columns(pl.col("timestamp") + 7)
    expected = pipeline.load(made.config).predict(rows)
    assert any(ensemble.members for ensemble in model.trained.ensembles.values())
    assert model.predict(rows).equals(expected)
    assert pipeline.load(tmp_path / "model").predict(rows).equals(expected)
    assert model.metrics == made.json("metrics.json")
    assert json.loads((tmp_path / "model/model.json").read_text())["chalkboost"]


def test_a_signal_that_only_features_can_find_is_served(log_of, quick):
    """Students are right after a short pause and wrong after a long one, which no latent model sees."""
    log, random = log_of(150, 30, 30), np.random.default_rng(1)
    short = random.random(len(log)) < 0.5
    log = log.with_columns(
        timestamp=1_600_000_000 + pl.Series(np.where(short, 20, 400)).cum_sum(),
        correct=(random.random(len(log)) < expit(np.where(short, 1.5, -1.5))).astype(int),
    )
    train, test = log.head(3_600), log.tail(900)
    model = pipeline.fit(train, overrides=quick)
    assert model.metrics["models"]["correct"]["ability_logit"]["log_loss"] > 0.66
    assert log_loss(test["correct"], model.predict(test)["p_correct"]) < 0.55


def test_read_gives_each_students_answers_in_order_under_their_own_ids(log_of):
    log = log_of(5, 10, 10)
    found = pipeline.read(log.reverse())
    assert found["student"].to_list() == log["user_id"].to_list()
    assert found["question"].cast(int).to_list() == log["item_id"].to_list()
    assert found["correct"].to_list() == log["correct"].to_list()


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_cross_validation_scores_each_input_row_without_its_own_label(log_of, protocol):
    log = log_of().sample(fraction=1, shuffle=True, seed=0)
    found = pipeline.cross_validate(log, folds=3, protocol=protocol, **FAST)
    predictions = found.predictions
    assert predictions["student"].to_list() == log["user_id"].to_list()
    assert predictions["correct"].to_list() == log["correct"].to_list()
    losses = {row["model"]: row for row in found.scores.filter(metric="log_loss").to_dicts()}
    assert losses["chalkboost"]["value"] == pytest.approx(log_loss(log["correct"], predictions["p_correct"]))
    assert losses["chalkboost"]["low"] < losses["chalkboost"]["value"] < losses["question_mean"]["value"]

    last = pl.col("timestamp") == pl.col("timestamp").max().over("user_id")
    changed = log.select(last).to_series() & (predictions["fold"] == 0)
    flipped = log.with_columns(pl.col("correct") ^ changed.cast(int))
    again = pipeline.cross_validate(flipped, folds=3, protocol=protocol, **FAST).predictions["p_correct"]
    assert (again == predictions["p_correct"]).filter(predictions["fold"] == 0).all()
    assert (again != predictions["p_correct"]).any()


def test_the_command_takes_the_users_own_folds(initialised, log_of, cli):
    log = log_of().with_columns(part=pl.col("user_id").str.slice(-1).cast(int) % 2)
    made = initialised("--preset", "fast", log=log)
    code, output = cli("cross-validate", made.config, "--folds", "part", "--set", "split.blocks=3")
    assert code == 0, output
    written = pl.read_csv(made.outputs / "cross_validation/predictions.csv")
    expected = pipeline.cross_validate(log, folds="part", **FAST).predictions
    assert written["fold"].to_list() == log["part"].to_list()
    assert written["p_correct"].to_numpy() == pytest.approx(expected["p_correct"].to_numpy(), abs=1e-6)
    assert "rasch" in output
    assert not (made.outputs / "model").exists()


def test_folds_that_would_train_on_a_students_future_are_refused(log_of):
    with pytest.raises(UserError, match="several folds"):
        pipeline.cross_validate(log_of().with_columns(part=pl.col("item_id") % 2), folds="part", **FAST)
    with pytest.raises(UserError, match="from 2 to"):
        pipeline.cross_validate(log_of(), folds=1, **FAST)


def test_a_labelled_test_file_gets_intervals_with_new_questions_apart(project, log_of):
    made = project(protocol="forecast")
    test = log_of(20, 36, 20, seed=3).with_columns(user_id="t" + pl.col("user_id"))
    test.write_csv(made.root / "test.csv")
    made.run()
    scores, p = made.json("metrics.json")["test"], made.predictions()["p_correct"]
    new = test["item_id"] >= 30
    assert scores["new"]["log_loss"]["value"] == pytest.approx(
        log_loss(test["correct"].filter(new), p.filter(new)), abs=1e-5
    )
    assert scores["all"]["auc"]["low"] < scores["all"]["auc"]["value"] < scores["all"]["auc"]["high"]
    assert f"{scores['seen']['log_loss']['high']:.4f}" in (made.outputs / "report.html").read_text()


def test_overrides_reach_the_reading_and_nothing_given_is_ignored(log_of):
    log = log_of().with_columns(gender=pl.col("user_id").str.len_chars() % 2, age=pl.col("item_id") / 2)
    columns, changes = {"student": "user_id"}, ["demographics=false", "data.columns.time=null", "split.blocks=2"]
    with pytest.warns(DataWarning, match="`test` is not used"):
        model = pipeline.fit(log, preset="fast", columns=columns, overrides=changes, features=["age"], test=log)
    assert {"gender", "time", "age"} & set(model.trained.answers.columns) == {"age"}
    assert columns == {"student": "user_id"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"protocol": "forcast"}, "'completion' or 'forecast'"),
        ({"threads": -1}, "'threads'"),
        ({"overrides": "split.enabled=false"}, "needs the split"),
        ({"overrides": ["ability.enabled=false"]}, r"^the fast preset:\d+: "),
        ({"folds": 2.5}, "whole number"),
        ({"folds": np.zeros(3)}, "name of a column"),
    ],
)
def test_a_wrong_argument_is_named(log_of, given, message):
    with pytest.raises(UserError, match=message):
        pipeline.cross_validate(log_of(), preset="fast", **given)


def test_a_fitted_model_keeps_the_files_that_it_was_trained_on(log_of, tmp_path, monkeypatch):
    (tmp_path / "features").mkdir()
    (tmp_path / "number.txt").write_text("1")
    (tmp_path / "features/mine.py").write_text(
        "FILES = ['../number.txt']\nLABELS = False\ndef transform(rows, files):\n"
        "    return rows.select('row', mine=int(files['../number.txt'].read_text()))"
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    model = pipeline.fit(log_of(), features="~/features", **FAST)
    (tmp_path / "number.txt").write_text("2")
    model.save("~/model")
    assert [path.read_text() for path in (tmp_path / "model").rglob("number.txt")] == ["1"]
    assert pipeline.load("~/model").answers == model.answers


def test_folds_that_part_a_pasted_row_from_its_twin_are_pointed_out(log_of):
    log = log_of(30).drop("timestamp")
    twice = pl.concat([log.with_columns(part=0), log.with_columns(part=1)])
    twice = twice.with_columns(position=pl.int_range(pl.len()))
    with pytest.warns(DataWarning, match="part 1,500 answers from their copies"):
        pipeline.cross_validate(twice, folds="part", protocol="completion", **FAST)
