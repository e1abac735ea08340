import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.data.log import decoded
from pipeline.errors import UserError
from pipeline.serving.overlap import already_held

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.errors.DataWarning")


@pytest.fixture(scope="module")
def later(world):
    """Old and new students on old and new questions, whose ids fall among the old ones. One subject is new."""
    parts = [world.log(40, 10, seed, range(90), name, day=7) for seed, name in ((1, "s"), (2, "new"))]
    subject = pl.when(pl.col("item_id") == 1).then(pl.lit("a first")).otherwise("skill_id")
    return pl.concat(parts).drop("ability").with_columns(skill_id=subject)


@pytest.fixture(scope="module")
def asked():
    return pl.DataFrame({"user_id": ["s1", "new3", "nobody"]}).join(pl.DataFrame({"item_id": range(12)}), how="cross")


def features_of(model, rows):
    from dataclasses import replace

    (given,), catalog = model.trained.reader.read(rows)
    ((wanted, features),) = replace(model.trained, columns=None).features(given.coded, [], catalog)
    return features[wanted["_place"].arg_sort()]


def test_the_command_and_python_agree_and_a_second_update_changes_nothing(cli, copy, model, log, later, asked):
    pl.concat([later, log]).write_csv(copy / "log.csv")
    code, output = cli("update", copy)
    assert code == 0 and "2,800 answers (+800). New students: 40. New questions: 45" in output
    assert "is now version 2" in output
    assert_frame_equal(pipeline.load(copy).predict(asked), model.update(later).predict(asked), abs_tol=1e-4)
    code, output = cli("update", copy)
    assert "no new answers" in output and "stays version 2" in output
    assert_frame_equal(pipeline.load(copy, version=1).predict(asked), model.predict(asked))


def test_only_a_change_in_the_data_makes_a_version_though_state_comes_in_any_order(cli, copy):
    """The feature that `new-feature` writes keeps the result of a `group_by`."""
    assert cli("new-feature", copy, "idea")[0] == 0
    assert cli("run", copy)[0] == 0
    assert "stays version 2" in cli("update", copy)[1]
    tree = pl.read_csv(copy / "tree.csv")
    tree.with_columns(name=pl.col("name") + "!").write_csv(copy / "tree.csv")
    assert "is now version 3" in cli("update", copy)[1]


def test_features_mean_what_they_did_and_state_is_that_of_a_refit(model, fit, log, later, asked):
    asked = asked.with_columns(skill_id=pl.format("s{}", pl.col("item_id") % 3)).filter(pl.col("item_id") != 1)
    before, after = features_of(model, asked), features_of(model.update(later), asked)
    assert_frame_equal(*(each.select("rank(question)", "^question_subjects_.*$") for each in (before, after)))
    refit = features_of(fit(pl.concat([log, later])), asked)
    np.testing.assert_allclose(after["easiness"], refit["easiness"], atol=0.1)
    counts = pl.concat([log, later]).group_by("item_id").len()
    scaled = asked.join(counts, on="item_id", maintain_order="left")["len"] * model.trained.train_rows / 2_800
    np.testing.assert_allclose(after["count(question)"], scaled, rtol=1e-5)


def test_new_questions_are_learned_and_the_old_model_serves_on(model, world, asked):
    taught, unseen = (world.log(60, 20, seed, range(1, 90, 2), f"n{seed}-", day=7) for seed in (3, 4))
    expected = model.predict(asked)
    with ThreadPoolExecutor(2) as pool:
        updating, meanwhile = pool.submit(model.update, taught), pool.submit(model.predict, asked)
    assert_frame_equal(meanwhile.result(), expected)
    assert_frame_equal(model.predict(asked), expected)
    old, new = (
        ((each.predict(unseen)["p_correct"] - unseen["correct"]) ** 2).mean() for each in (model, updating.result())
    )
    assert new < old - 0.01


@pytest.mark.parametrize("kind", ["timed", "unordered", "in file order"])
def test_taking_the_same_answers_twice_changes_nothing(kind, model, unordered, fit, log, later):
    if kind != "timed":
        log, later = log.drop("timestamp"), later.drop("timestamp")
        model = unordered if kind == "unordered" else fit(log, protocol="forecast")
    once = model.update(later)
    alike = later.join(log, on=["user_id", "item_id", "correct"], how="semi")
    assert once.answers == len(log) + len(later) - len(alike) * (kind == "unordered")
    assert once.update(pl.concat([log, later])).answers == len(log) + len(later)
    assert model.update(pl.concat([log, later])).answers == len(log) + len(later)
    assert_frame_equal(decoded(once.update(later).update(log).trained.log), decoded(once.trained.log))


def test_runs_in_file_order_are_matched_wherever_they_are_cut():
    random = np.random.default_rng(0)
    for _ in range(30):
        whole = pl.DataFrame(
            {"student": 0, "question": random.integers(40, size=40), "correct": random.integers(2, size=40)}
        )
        whole, (start, cut) = whole.with_row_index("order"), sorted(random.integers(1, 35, size=2))
        held = already_held(whole.head(cut), whole[start:], [])
        assert held.tolist() == [True] * (cut - start) + [False] * (40 - cut)


def test_a_repeat_attempt_is_no_duplicate():
    held = pl.DataFrame({"student": 0, "question": [1, 2], "correct": 0, "time": [5.0, 6.0]})
    rows = pl.DataFrame({"student": 0, "question": 1, "correct": [0, 1, 0, 0], "time": [5.0, 5.0, 5.0, 9.0]})
    assert already_held(held, rows, ["time"]).tolist() == [True, False, False, False]
    assert already_held(held.drop("time"), rows.drop("time"), []).tolist() == [True, False, False, False]


def test_an_answer_id_decides_where_both_sides_have_one():
    same = {"student": 0, "question": 1, "correct": 0}
    held = pl.DataFrame({**same, "time": [5.0, 6.0, 7.0], "answer_id": ["a", "b", None]})
    rows = pl.DataFrame({**same, "time": [5.5, 6.0, 7.0, 6.0, 8.0], "answer_id": ["a", "c", "d", None, None]})
    assert already_held(held, rows, ["time"]).tolist() == [True, False, True, True, False]


def test_rows_without_the_logs_ids_are_matched_by_their_order():
    held = pl.DataFrame({"student": 0, "question": [1, 2, 3], "correct": 0, "order": 0.0, "answer_id": ["a", "b", "c"]})
    again = held.with_columns(question=pl.Series([2, 1, 3]), answer_id=pl.lit(None, pl.String))
    assert not already_held(held, again, []).any()
    assert already_held(held, again.sort("question"), []).all()


def test_corrections_and_deletions_in_the_files_count(cli, copy, log):
    edited = log.filter(pl.col("user_id") != "s1").with_columns(
        correct=pl.col("correct") | (pl.col("user_id") == "s2").cast(int)
    )
    edited.write_csv(copy / "log.csv")
    assert cli("update", copy)[0] == 0
    held = decoded(pipeline.load(copy).trained.log)
    assert "s1" not in held["student"]
    assert held.filter(student="s2")["correct"].min() == 1


def test_what_an_update_cannot_take_is_refused(cli, copy, model, log):
    for data, message in [
        (log.head(300), "takes the whole log"),
        (log.with_columns(pl.col("timestamp") + 86_400), "holds only 0 of the model's 2,000"),
        (log.drop("timestamp"), "the column 'time'"),
    ]:
        data.write_csv(copy / "log.csv")
        code, output = cli("update", copy)
        assert code == 1 and message in output
    assert pipeline.load(copy).answers == len(log)
    with pytest.raises(UserError, match="result"):
        model.update(log.drop("correct"))
    with pytest.raises(UserError, match="ordered by 'timestamp'"):
        model.update(log.drop("timestamp").with_columns(user_id=pl.lit("new")))


def test_a_killed_update_leaves_the_earlier_model_whole(cli, copy, model, log, later, asked):
    pl.concat([log, later]).write_csv(copy / "log.csv")
    dying = (
        "import os, sys; from pipeline.cli import main; from pipeline.training import saving;"
        "saving.save_state = lambda *_: os._exit(9); main(['update', sys.argv[1]])"
    )
    assert subprocess.run([sys.executable, "-c", dying, copy], check=False).returncode == 9
    assert_frame_equal(pipeline.load(copy).predict(asked), model.predict(asked))
    assert cli("update", copy)[0] == 0
    assert pipeline.load(copy).answers == len(log) + len(later)
