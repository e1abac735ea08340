import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import pipeline
from pipeline.serving.explaining import Step, shares
from pipeline.serving.reasons import FORM, LEVEL, QUESTION, SUBJECT, TYPICAL

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.errors.DataWarning")
ROWS = pl.DataFrame({"user_id": ["s9", "nobody", "s1", "s9"], "item_id": [4, 6, 999, 4]})


def assert_adds_up(model, rows, history=None, **options):
    table = model.explain(rows, history, **options)
    totals = table.group_by("row", maintain_order=True).agg(pl.col("logit").sum())
    assert totals["row"].to_list() == list(range(len(rows)))
    np.testing.assert_allclose(totals["logit"], logit(model.predict(rows, history)["p_correct"].to_numpy()), atol=1e-5)
    return table


def test_shares_are_shapley_values_where_features_act_in_pairs():
    real = {"a": np.array([3.0]), "b": np.array([5.0]), "c": np.array([2.0])}
    groups = [[Step(name, name)] for name in real]
    found = shares(lambda x: 1 + x["a"] * x["b"] + x["c"], real, dict.fromkeys(real, 1.0), groups)
    assert found.tolist() == [[3, 2 + 4, 4 + 4, 1]]


@pytest.mark.parametrize("served", ["ability_logit", "meta.lightgbm", "stack"])
def test_reasons_add_up_whatever_is_served(copy, served, monkeypatch):
    from pipeline.training import stacking

    monkeypatch.setattr(stacking, "best_of", lambda *_: served)
    pipeline.run(copy, stages=["stack"], force=True, quiet=True)
    pipeline.run(copy, stages=["model"], quiet=True)
    model = pipeline.load(copy)
    assert model.trained.ensembles["correct"].choice.name == served
    table, detailed = assert_adds_up(model, ROWS), assert_adds_up(model, ROWS, features=True)
    assert table.columns == ["row", "reason", "logit"]
    assert table["reason"].n_unique() <= 7
    summed = detailed.group_by("row", "reason").agg(detail=pl.col("logit").sum()).join(table, on=["row", "reason"])
    np.testing.assert_allclose(summed["detail"], summed["logit"], atol=1e-5)


def test_each_reason_answers_to_its_cause(model, world):
    easy, hard = (int(2 * find(world.easiness[::2])) for find in (np.argmax, np.argmin))
    history = pl.concat([world.history("strong", [1] * 12), world.history("slump", [1] * 10 + [0] * 5)])
    rows = pl.DataFrame({"user_id": ["new", "new", "strong", "slump"], "item_id": [easy, hard, 84, 84]})
    found = {(row, reason): value for row, reason, value in assert_adds_up(model, rows, history).iter_rows()}
    assert found[0, QUESTION] > 1 > -1 > found[1, QUESTION]
    assert found[2, LEVEL] > 0.3 and found[2, SUBJECT] > 0 and found[2, FORM] > 0 > found[3, FORM]
    assert len({found[row, TYPICAL] for row in range(4)}) == 1


def test_under_completion_the_students_level_is_apart_from_the_question(unordered, world):
    history = world.history("strong", [1] * 12).drop("timestamp")
    table = assert_adds_up(unordered, pl.DataFrame({"user_id": ["strong", "new"], "item_id": 2}), history)
    level, question = (dict(table.filter(reason=name).select("row", "logit").iter_rows()) for name in (LEVEL, QUESTION))
    assert level[0] > 0.7 > 0.2 > abs(level.get(1, 0))
    assert question[0] == pytest.approx(question[1], abs=0.25)


def test_a_users_own_stage_is_a_reason(fit, world, tmp_path):
    (tmp_path / "features").mkdir()
    (tmp_path / "features" / "pace.py").write_text(
        "import polars as pl\ndef transform(rows):\n    return rows.select('row', odd=pl.col('time') // 60 % 2)\n"
    )
    log = world.log(100).drop("ability").with_columns(correct=pl.col("correct") * (pl.col("timestamp") // 60 % 2))
    table = assert_adds_up(fit(log, features=tmp_path / "features"), log.head(2).with_columns(user_id=pl.lit("new")))
    assert table.filter(reason="pace")["logit"].abs().max() > 1


def test_the_command_gives_ids_and_the_chance(cli, trained, model, tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    assert cli("explain", trained, tmp_path / "rows.csv", "-o", tmp_path / "why.csv")[0] == 0
    table = pl.read_csv(tmp_path / "why.csv").unique("row", maintain_order=True)
    assert table.select(ROWS.columns).equals(ROWS)
    np.testing.assert_allclose(table["p_correct"], model.predict(ROWS)["p_correct"], atol=1e-5)
    assert QUESTION in cli("explain", trained, tmp_path / "rows.csv")[1]
