"""The default preset's features find effects that are planted in signals, text and keys. All data is simulated."""

import shutil

import numpy as np
import polars as pl
import pytest

import pipeline
from pipeline.data.simulate import simulate
from pipeline.errors import UserError
from pipeline.latent.sentences import download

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


def test_an_encoder_folder_is_in_the_cache_key_and_the_saved_model(project, log_of):
    for library in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(library)
    try:
        downloaded = download("Xenova/all-MiniLM-L6-v2")
    except UserError as error:
        pytest.skip(str(error))
    stages = """\
  text: {encoder: mine}
  ability: {needs: [text], sweeps: 4, calibration_rows: 0}
  meta: {offset: ability, models: [linear]}
  stack: {needs: [meta], models: []}
"""
    made = project(stages, log_of().with_columns(question_text=pl.format("Add {} apples", "item_id")))
    shutil.copytree(downloaded, made.root / "mine")
    made.run()
    made.edit("mine/tokenizer.json", '"lowercase": true', '"lowercase": false')
    assert "text" in made.run()
    shutil.rmtree(made.root / "mine")
    rows = pl.DataFrame({"user_id": ["s1"], "item_id": [999], "question_text": ["Add some pears"]})
    assert 0 < pipeline.load(made.root).predict(rows)["p_correct"][0] < 1
    shutil.rmtree(made.root)


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_every_new_family_passes_the_audit_in_a_split_by_question(initialised, log_of, protocol):
    log = log_of(questions=600 if protocol == "forecast" else 30)
    log = log.with_columns(hint_count=pl.col("timestamp") % 7, question_text=pl.format("Skill {}", "skill_id"))
    made = initialised("--protocol", protocol, log=log)
    assert all(f"  {name}:" in made.config.read_text() for name in ("signals", "text"))
    changes = ["split.by=question", "ability.calibration_rows=0", "ability.sweeps=2", "pace={}"]
    code, output = made.cli("check", made.config, *(part for each in changes for part in ("--set", each)))
    assert code == 0, output
