import numpy as np
import polars as pl
from scipy.special import logit

import pipeline


def test_a_model_is_explained_evaluated_and_updated(released, cli):
    project = released("completion")
    (answers,) = project.rglob("train_task_1_2.csv")
    model, rows, log = pipeline.load(project), pl.read_csv(project / "data/test.csv").tail(20), pl.read_csv(answers)
    before = model.predict(rows)["p_correct"].to_numpy()
    totals = model.explain(rows).group_by("row", maintain_order=True).agg(pl.col("logit").sum())
    np.testing.assert_allclose(totals["logit"], logit(before), atol=1e-5)

    test = pl.read_csv(project / "data/test_data/test_public_answers_task_1.csv").head(200)
    pl.concat([log, test], how="diagonal_relaxed").write_csv(answers)
    _, output = cli("evaluate", project, answers)
    assert "Scored 200 answers" in output and "Left out 6,000" in output and "no holdout figures" in output
    code, output = cli("update", project)
    assert code == 0 and "(+200)" in output, output
    assert 0 < np.abs(pipeline.load(project).predict(rows)["p_correct"].to_numpy() - before).mean() < 0.05
    np.testing.assert_array_equal(pipeline.load(project, version=1).predict(rows)["p_correct"], before)
