"""The simulator's signals and text."""

import numpy as np
import polars as pl

from pipeline.data.simulate import simulate


def test_extras_change_no_answer_and_carry_their_effects(tmp_path):
    plain, made = simulate(8_000), simulate(8_000, signals=True, text=True)
    assert made.train.drop("ResponseTime", "Hints").equals(plain.train)
    assert made.questions.drop("QuestionText").equals(plain.questions)
    assert np.corrcoef(made.train["Hints"], made.train["p_correct"])[0, 1] < -0.4
    by_task = made.questions.group_by(pl.col("QuestionText").str.head(4)).agg(pl.col("difficulty").mean())
    means = dict(by_task.rows())
    assert means["Prov"] - means["Name"] > 2
    made.write(tmp_path)
    assert {"ResponseTime", "Hints"} <= set(pl.read_csv(tmp_path / "train_data/train_task_1_2.csv").columns)
    assert "QuestionText" in pl.read_csv(tmp_path / "metadata/question_metadata_task_1_2.csv")
    assert "Hints" not in pl.read_csv(tmp_path / "test.csv")
