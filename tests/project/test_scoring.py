import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pipeline
from pipeline.errors import UserError
from pipeline.folders import seal

SMALL_MODEL = (
    "  ability: {calibration_rows: 0}\n  meta: {offset: ability, models: [linear]}\n  stack: {needs: [meta]}\n"
)


@pytest.fixture(scope="module", params=["completion", "forecast"])
def trained(request, initialised, quick, cli):
    made = initialised("--protocol", request.param, answers=6_000)
    assert cli("new-feature", made.config, "mine")[0] == 0
    made.run(*quick, "meta.offset=null", "ability.sweeps=1")
    return made


@pytest.fixture(scope="module")
def forecaster(project, log_of):
    made = project(log=log_of(signal=1.5), protocol="forecast")
    made.run()
    return pipeline.load(made.config)


def rows_of(made):
    return pl.read_csv(made.root / "data/test.csv")


def test_predict_equals_the_runs_own_predictions_whatever_the_order_or_company(trained, cli, tmp_path):
    test, model = rows_of(trained), pipeline.load(trained.config)
    test.select(reversed(test.columns)).write_csv(tmp_path / "rows.csv")
    assert cli("predict", trained.config, tmp_path / "rows.csv", "-o", tmp_path / "out.csv")[0] == 0
    own = trained.predictions()
    assert pl.read_csv(tmp_path / "out.csv").select(own.columns).equals(own)
    expected = own["p_correct"].to_numpy()
    assert model.predict(test.reverse())["p_correct"].reverse().to_numpy() == pytest.approx(expected, abs=1e-5)
    for student in test["UserId"].unique().sort().head(3):
        alone = test["UserId"] == student
        assert model.predict(test.filter(alone))["p_correct"].to_numpy() == pytest.approx(expected[alone], abs=1e-5)


def test_the_model_survives_a_move_a_lost_cache_and_edits_to_features(trained, tmp_path):
    copy = shutil.copytree(trained.root, tmp_path / "copy")
    (copy / "features/mine.py").write_text("raise ValueError")
    (copy / "features/other.py").write_text("raise ValueError")
    shutil.rmtree(copy / "outputs/cache")
    moved = shutil.move(copy / "outputs/model", tmp_path / "moved")
    predicted = pipeline.load(moved).predict(rows_of(trained))["p_correct"].to_numpy()
    assert predicted == pytest.approx(trained.predictions()["p_correct"].to_numpy(), abs=1e-6)
    assert not [path for path in moved.rglob("*") if path.suffix in (".pkl", ".pickle", ".joblib")]


def test_new_students_and_questions_get_sensible_predictions(trained):
    known = rows_of(trained).row(0, named=True)
    rows = pl.DataFrame(
        {"UserId": ["new", "new", str(known["UserId"])], "QuestionId": [str(known["QuestionId"]), "new", "new"]}
    )
    predictions = pipeline.load(trained.config).predict(rows)
    assert predictions["p_correct"].is_between(0.03, 0.97).all()
    assert predictions.select(pl.sum_horizontal("^p_option_.*$")).to_series().to_numpy() == pytest.approx(1)


def test_a_new_student_is_predicted_from_the_questions_difficulty(forecaster, log_of):
    shares = log_of(signal=1.5).group_by("item_id").agg(pl.mean("correct"))
    predicted = forecaster.predict(shares.select("item_id", user_id=pl.lit("new")))["p_correct"]
    assert np.corrcoef(predicted, shares["correct"])[0, 1] > 0.9
    assert (predicted - shares["correct"]).abs().mean() < 0.5 * (shares["correct"] - 0.5).abs().mean()


def test_predict_counts_the_rows_with_new_ids(trained, cli, tmp_path):
    known = rows_of(trained).row(0, named=True)
    (tmp_path / "rows.csv").write_text(f"UserId,QuestionId\nnew,{known['QuestionId']}\nother,{known['QuestionId']}\n")
    _, output = cli("predict", trained.root, tmp_path / "rows.csv", "-o", tmp_path / "scored.csv")
    assert "student is not in the training log: 2." in output
    assert "question is not" not in output


def test_mastery_starts_at_the_prior_and_follows_a_new_students_answers(trained):
    model, questions = pipeline.load(trained.config), rows_of(trained)["QuestionId"].unique().sort().head(5)
    prior = model.mastery(["new"])
    after = model.mastery(
        ["new"], pl.DataFrame({"QuestionId": questions}).with_columns(UserId=pl.lit("new"), IsCorrect=1)
    )
    names = pl.read_csv(trained.root / "data/metadata/subject_metadata.csv")["Name"]
    assert set(prior["subject"]) - set(names) == {"All subjects"}
    assert prior["answers"].max() == 0
    assert after["answers"].max() == 5
    assert (after["mastery"] > prior["mastery"]).all()
    assert (after["high"] - after["low"])[-1] < (prior["high"] - prior["low"])[-1]


def test_mastery_is_exported_for_every_student(trained, cli, tmp_path):
    assert cli("mastery", trained.config, "-o", tmp_path / "mastery.csv")[0] == 0
    table = pl.read_csv(tmp_path / "mastery.csv")
    assert table.filter(subject="All subjects")["answers"].sum() == 6_000
    assert (table["low"] <= table["mastery"]).all()


def test_under_completion_labels_in_the_file_are_not_used(project):
    made = project()
    made.run()
    model, rows = pipeline.load(made.config), pl.read_csv(made.root / "test.csv")
    assert model.predict(rows).equals(model.predict(rows.with_columns(correct=1 - pl.col("correct"))))


def test_under_forecast_later_labels_never_change_earlier_predictions(forecaster, log_of):
    rows = log_of(students=5, seed=9).with_columns(user_id="new " + pl.col("user_id"))
    later = pl.int_range(pl.len()).over("user_id") >= 12
    flipped = rows.with_columns(pl.col("correct") ^ later.cast(int))
    before, after = (forecaster.predict(each)["p_correct"].to_numpy() for each in (rows, flipped))
    place = np.tile(np.arange(25), 5)
    assert (before == after)[place <= 12].all()
    assert (before != after)[place > 12].mean() > 0.9


def test_next_questions_are_alternatives_and_history_counts_once(forecaster, log_of):
    rows = pl.DataFrame({"user_id": "s1", "item_id": [1, 2, 3]})
    together = forecaster.predict(rows)["p_correct"].to_numpy()
    assert [forecaster.predict(rows[n])["p_correct"][0] for n in range(3)] == pytest.approx(together)
    stored = log_of(signal=1.5).filter(user_id="s1")
    assert forecaster.predict(rows, stored)["p_correct"].to_numpy() == pytest.approx(together)
    fresh = stored.with_columns(pl.col("timestamp") + 10**6, correct=1)
    assert (forecaster.predict(rows, fresh)["p_correct"].to_numpy() > together).all()


def test_under_file_order_a_stored_answer_is_known_again_by_its_time(log_of):
    log = log_of(signal=1.5)
    model = pipeline.fit(log, preset="fast", columns={"order": "file"})
    rows, stored = pl.DataFrame({"user_id": "s1", "item_id": [1, 2, 3]}), log.filter(user_id="s1")
    assert model.predict(rows, stored)["p_correct"].to_numpy() == pytest.approx(
        model.predict(rows)["p_correct"], abs=1e-5
    )
    last = stored.tail(1)
    unseen = replace(model.trained, answers=model.trained.answers.filter(pl.col("step") < 24))
    assert model.predict(last)["p_correct"][0] == pytest.approx(unseen.score(last)[1]["p_correct"][0])


def test_pandas_frames_go_in_and_come_out(forecaster):
    rows = pd.DataFrame({"user_id": ["s1", "007"], "item_id": [1, 2], "correct": [None, 1.0]}, index=[5, 3])
    predictions = forecaster.predict(rows)
    assert predictions.index.tolist() == [5, 3]
    assert predictions["user_id"].tolist() == ["s1", "007"]
    assert len(forecaster.predict(rows.head(0))) == 0


def test_bad_requests_get_clear_errors(trained, tmp_path):
    (tmp_path / "rows.csv").write_text("UserId,Other\n1,2\n")
    assert "QuestionId" in trained.error(tmp_path / "rows.csv", "-o", tmp_path / "out.csv", command="predict")
    assert "one of the inputs" in trained.error(tmp_path / "rows.csv", "-o", tmp_path / "rows.csv", command="predict")
    copy = shutil.copytree(trained.outputs / "model", tmp_path / "model")
    (copy / "states/ability/0.npy").write_bytes(b"")
    with pytest.raises(UserError, match="damaged"):
        pipeline.load(copy)
    (copy / "model.json").write_text(json.dumps({"format": 99}))
    seal(copy)
    with pytest.raises(UserError, match="format 99"):
        pipeline.load(copy)


def test_with_no_times_an_answer_id_keeps_a_stored_answer_from_counting_twice(project, log_of):
    log = log_of().drop("timestamp").with_row_index("answer_id")
    made = project(log=log)
    made.run()
    model, rows = pipeline.load(made.config), pl.DataFrame({"user_id": "s1", "item_id": [1, 2, 3]})
    stored = log.filter(user_id="s1")
    assert model.predict(rows, stored).equals(model.predict(rows))
    assert not model.predict(rows, stored.drop("answer_id")).equals(model.predict(rows))


def test_a_new_question_takes_its_difficulty_from_the_subjects_on_its_row(project, log_of):
    log = log_of()
    made = project(
        "  attributes: {}\n" + SMALL_MODEL,
        log.with_columns(correct=pl.col("correct") | (pl.col("skill_id") == 0).cast(int)),
    )
    made.run()
    rows = pl.DataFrame({"user_id": "s1", "item_id": [100, 101], "skill_id": [0, 1]})
    easy, usual = pipeline.load(made.config).predict(rows)["p_correct"]
    assert easy > usual + 0.2
