import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import pipeline
from pipeline.planning import load_project
from pipeline.presets import default
from pipeline.presets._survey import InitRequest, survey


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_the_default_preset_trains_every_learner_on_both_tasks(initialised, quick, protocol):
    made = initialised("--protocol", protocol)
    details = next((made.root / "data/metadata").glob("answer_*"))
    half_blank = pl.when(pl.int_range(pl.len()) % 2 == 0).then("SchemeOfWorkId")
    pl.read_csv(details, infer_schema=False).with_columns(SchemeOfWorkId=half_blank).write_csv(details)
    made.run(*quick)
    metrics, predictions, test = made.json("metrics.json"), made.predictions(), pl.read_csv(made.root / "data/test.csv")
    for target in ("correct", "option"):
        assert {f"meta.{name}" for name in ("lightgbm", "xgboost", "catboost", "mlp", "linear")} < set(
            metrics["models"][target]
        )
    assert metrics["chosen"]["correct"]["log_loss"] < metrics["models"]["correct"]["question_mean"]["log_loss"]
    assert predictions.select(test.columns).equals(test)
    assert predictions.select(pl.sum_horizontal("^p_option_.*$")).to_series().to_numpy() == pytest.approx(1, abs=1e-4)
    for task, column in ((1, "IsCorrect"), (2, "AnswerValue")):
        with zipfile.ZipFile(made.outputs / f"submission_task_{task}.zip") as archive:
            lines = archive.read(f"submission_task_{task}.csv").decode().splitlines()
        assert lines[0] == f",QuestionId,UserId,AnswerId,{column}"
        assert len(lines) == len(test) + 1


@pytest.mark.parametrize(("answers", "rows"), [(1_400_000, 250_000), (8_000_000, 500_000), (100_000_000, 1_000_000)])
def test_the_default_trains_on_more_rows_of_a_very_large_log(tmp_path, answers, rows):
    found = survey(InitRequest(tmp_path), simulated=600)
    assert f"max_rows: {rows}," in default.for_survey(replace(found, rows=answers))


def test_two_cold_runs_give_identical_predictions(initialised, quick):
    runs = [initialised(answers=1_500) for _ in range(2)]
    for made in runs:
        made.run(*quick)
    first, second = ((made.outputs / "predictions.csv").read_bytes() for made in runs)
    assert first == second
    assert runs[0].json("metrics.json") == runs[1].json("metrics.json")


def test_the_winner_preset_has_its_87_keys_and_runs(initialised):
    made = initialised("--preset", "winner", answers=800)
    assert len(load_project(made.config).stages["encodings"].params.keys) == 87
    assert len(made.config.read_text().splitlines()) < 110
    made.run(
        "split.folds=2",
        "select.models=[linear]",
        "select.top=10",
        *(f"meta.models.{name}.rounds=3" for name in ("lightgbm", "xgboost", "catboost")),
    )
    assert made.predictions()["p_correct"].is_between(0, 1).all()


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
@pytest.mark.parametrize("shape", [(30, 20, 20), (150, 1_500, 12)], ids=["one class", "sparse"])
def test_small_and_sparse_logs_do_no_worse_than_the_latent_model(initialised, log_of, quick, protocol, shape):
    made = initialised("--protocol", protocol, log=log_of(*shape))
    made.run(*quick)
    metrics = made.json("metrics.json")
    assert {"question_mean", "rasch", "average", "stack"} < set(metrics["models"]["correct"])
    assert metrics["chosen"]["correct"]["log_loss"] < metrics["models"]["correct"]["ability_logit"]["log_loss"] + 0.01


@pytest.mark.parametrize(("students", "held_out"), [(12, 3), (20, 5), (31, 5), (47, 5)])
def test_one_class_holds_out_enough_students_for_an_interval(initialised, log_of, students, held_out):
    made = initialised("--preset", "fast", log=log_of(students, 10, 10))
    split = pl.read_parquet(
        pipeline.run(made.config, stages=["split"], quiet=True).artifacts["split"] / "split.parquet"
    )
    assert (split["role"] == 2).sum() == 10 * held_out


def test_the_fast_preset_nears_the_true_probabilities(initialised):
    made = initialised("--preset", "fast", answers=30_000)
    made.run()
    truth = pl.read_parquet(made.root / "data/truth/test.parquet")
    p, best = made.predictions()["p_correct"].to_numpy(), truth["p_correct"].to_numpy()
    guess = np.full(len(p), truth["IsCorrect"].mean())
    ours, floor, ceiling = (log_loss(truth["IsCorrect"], values) for values in (p, best, guess))
    assert floor < ours < floor + 0.4 * (ceiling - floor)


def test_any_number_of_options_with_letters_and_no_stated_key(initialised, log_of, tmp_path, quick):
    log = log_of()
    wrong = 1 + np.random.default_rng(0).choice(5, len(log), p=[0.6, 0.1, 0.1, 0.1, 0.1])
    letters = pl.Series(list("ABCDEF")).gather((log["item_id"] + (1 - log["correct"]) * wrong) % 6)
    log.select("user_id", "item_id").head(30).write_csv(tmp_path / "test.csv")
    made = initialised(
        "--protocol", "completion", "--test", tmp_path / "test.csv", log=log.with_columns(option=letters)
    )
    made.run(*quick)
    predictions = made.predictions()
    table = predictions.select("^p_option_.*$").to_numpy()
    key = predictions["item_id"].to_numpy() % 6
    assert table.shape[1] == 6
    assert table[np.arange(30), key] == pytest.approx(predictions["p_correct"].to_numpy(), abs=1e-5)
    assert (table[np.arange(30), (key + 1) % 6] / (1 - predictions["p_correct"].to_numpy())).mean() > 0.45
