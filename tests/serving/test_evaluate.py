import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from pipeline.serving.drift import Scored, signals

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.errors.DataWarning")


def alarms(random, students, shift=0.0, stretch=1.0, by_question=0.0):
    def scored(students, shift=0.0, stretch=1.0, by_question=0.0):
        student, question = np.repeat(np.arange(students), 20), random.integers(30, size=20 * students)
        logit = random.normal(0.5, 1.2, len(student))
        truth = stretch * logit + shift + random.normal(0, by_question, 30)[question]
        return Scored((random.random(len(logit)) < expit(truth)).astype(int), logit, student, question)

    now = scored(students, shift, stretch, by_question)
    found = signals(now, scored(8), train_rows=2_000, times_asked=np.full(len(now.logit), 70))
    return {signal.name for signal in found if signal.alarming}


def test_stable_logs_seldom_raise_an_alarm_however_small_the_holdout():
    random = np.random.default_rng(0)
    assert sum(bool(alarms(random, students)) for students in [6, 20, 100, 500] * 25) <= 5


@pytest.mark.parametrize(
    ("drift", "signal"),
    [({"shift": -0.7}, "bias"), ({"stretch": 0.4}, "overconfidence"), ({"by_question": 1}, "questions")],
)
def test_each_kind_of_drift_raises_its_alarm(drift, signal):
    assert signal in alarms(np.random.default_rng(0), 100, **drift)


def test_a_stable_log_is_scored_without_the_rows_trained_on(cli, trained, model, world, log, tmp_path):
    later = pl.concat(world.log(30, seed=day, name=f"n{day}-", day=day) for day in (7, 14)).drop("ability")
    pl.concat([log, later]).write_csv(tmp_path / "all.csv")
    code, output = cli("evaluate", trained, tmp_path / "all.csv", "-o", tmp_path / "found.json")
    assert code == 0 and "No drift" in output and "Left out 2,000" in output
    found, p = json.loads((tmp_path / "found.json").read_text()), model.predict(later)["p_correct"].to_numpy()
    now, holdout, baseline = found["scores"]
    assert now["log_loss"] == pytest.approx(-np.log(np.where(later["correct"] == 1, p, 1 - p)).mean(), abs=1e-6)
    assert now["log_loss_low"] < now["log_loss"] < min(now["log_loss_high"], baseline["log_loss"])
    assert holdout["log_loss"] == pytest.approx(model.metrics["chosen"]["correct"]["log_loss"])
    assert {row["slice"]: row["answers"] for row in found["slices"]} == {
        "new students": 1_500, "seen questions": 1_500, "week of 2023-11-20": 750, "week of 2023-11-27": 750
    }  # fmt: skip
    assert sum(row["answers"] for row in found["calibration"]) == 1_500


def test_new_questions_call_for_an_update_and_changed_marking_for_a_run(cli, trained, world, tmp_path):
    fresh = world.log(100, seed=5, questions=range(1, 90, 2), name="n", day=7)
    flipped = world.log(20, seed=6, name="n", day=7).with_columns(correct=1 - pl.col("correct"))
    for rows, expected, advice in [(fresh, 3, "chalkboost update"), (flipped, 4, "chalkboost run")]:
        rows.write_csv(tmp_path / "rows.csv")
        code, output = cli("evaluate", trained, tmp_path / "rows.csv")
        assert code == expected and "has drifted" in output and advice in output


def test_rows_that_cannot_test_the_model_give_no_verdict(model, unordered, world, log):
    partly = log.with_columns(pl.when(pl.col("item_id") > 40).then("timestamp"))
    for each, rows in [(model, log), (model, log.drop("timestamp")), (model, partly), (unordered, log)]:
        found = each.evaluate(rows)
        assert (found.verdict, found.answers, found.held) == ("too few", 0, len(log))
    assert model.evaluate(world.history("a", [1] * 9, day=9)).verdict == "too few"
