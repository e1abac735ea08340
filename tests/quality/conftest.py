import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def answers():
    """300 students on 30 questions, whose right option is A.

    Question 0 is keyed B by mistake, nobody picks D on question 1, question 2 has eight answers, and question 3 has
    nothing to do with ability.
    """
    rng = np.random.default_rng(0)
    student, question = (grid.ravel() for grid in np.indices((300, 30)))
    logit = rng.normal(0.3, 0.7, 30)[question] + 1.4 * rng.normal(size=300)[student] * (question != 3)
    option = np.where(rng.random(len(logit)) < expit(logit), 0, rng.integers(1, 4 - (question == 1)))
    rows = pl.DataFrame({
        "UserId": student,
        "QuestionId": question,
        "AnswerValue": np.array(list("ABCD"))[option],
        "CorrectAnswer": np.where(question == 0, "B", "A"),
        "GroupId": student // 25,
        "QuizId": student % 2,
        "Confidence": np.where(rng.random(len(logit)) < 0.1, 25.0 * rng.integers(0, 5, len(logit)), np.nan),
    })  # fmt: skip
    return rows.fill_nan(None).filter((pl.col("QuestionId") != 2) | (pl.col("UserId") < 8))


@pytest.fixture
def run(cli, tmp_path):
    """Run the preset on a frame or on CSV text. Returns the ranking in id order, quality.json and what was printed."""

    def run(table, *options, settings=(), fails=False):
        path = tmp_path / "table.csv"
        path.write_text(table if isinstance(table, str) else table.write_csv(), encoding="utf-8")
        (tmp_path / "stages.yaml").unlink(missing_ok=True)
        code, output = cli("init", tmp_path, "--preset", "quality", "--answers", path, *options)
        if code == 0:
            overrides = (part for setting in settings for part in ("--set", setting))
            code, output = cli("run", tmp_path / "stages.yaml", "quality", *overrides)
        assert code == int(fails), output
        if fails:
            return output
        ranking = pl.read_csv(tmp_path / "outputs" / "question_ranking.csv").sort("QuestionId")
        return ranking, json.loads((tmp_path / "outputs" / "quality.json").read_text()), output

    return run
